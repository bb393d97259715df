"""What a node tells its cluster about containerd."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import selinux_labels
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import pod_runtime
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import effective
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import (
    daemon,
    dump,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request

SPEC_DIRS = ["/etc/cdi", "/var/run/cdi"]
DUMP = {"version": 3, "plugins": {"io.containerd.cri.v1.runtime": {"cdi_spec_dirs": SPEC_DIRS}}}


@pytest.fixture
def runtime(monkeypatch):
    """Describes a containerd whose CRI reports this config."""

    def describe(config):
        found = SimpleNamespace(executable="", config_path="", address="a", pid=1, embedder=None, version=lambda: "2")
        monkeypatch.setattr(dump, "of_file", lambda *_arguments: DUMP)
        monkeypatch.setattr(daemon, "running_config", lambda *_arguments: config)
        monkeypatch.setattr(effective, "observe_for_pods", lambda: effective.of(found, ask_daemon=True))
        return vars(pod_runtime.observe([]))

    return describe


@pytest.mark.parametrize(
    ("config", "injects"),
    [
        ({"cdiSpecDirs": SPEC_DIRS}, True),
        ({"cdiSpecDirs": SPEC_DIRS, "enableCDI": None}, True),
        ({"cdiSpecDirs": SPEC_DIRS, "enableCDI": False}, False),
        ({"enableSelinux": False}, False),
    ],
)
def test_a_containerd_that_has_spec_folders_and_no_switch_has_cdi_on(runtime, config, injects):
    assert runtime(config)["native_cdi"] == injects


def test_cdi_cannot_be_turned_off_where_the_switch_is_gone():
    dump.require_request_holds(DUMP, Request(handlers={}))
    with pytest.raises(dump.Refused, match="enable_cdi"):
        dump.require_request_holds(DUMP, Request(handlers={}, enable_cdi=False))


@pytest.mark.parametrize(("in_kernel", "in_runtime"), [(True, True), (True, False), (False, True)])
def test_selinux_confines_pods_where_kernel_and_runtime_have_it(runtime, monkeypatch, in_kernel, in_runtime):
    monkeypatch.setattr(selinux_labels, "enabled", lambda: in_kernel)
    assert runtime({"enableSelinux": in_runtime})["selinux"] == (in_kernel and in_runtime)
