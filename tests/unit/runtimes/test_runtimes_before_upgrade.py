"""An upgrade does not drain a node whose runtimes would fail the verification on any driver."""

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import workload
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import pending, prepare
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade.request import Request
from ansible_collections.gpunode.provision.plugins.modules._gpu_upgrade import ARGUMENTS
from unit.runtimes.test_needed_runtimes import HANDLERS, ON_CRIO, Machine

FAULTS = {
    "k3s without handlers": lambda node: (node.rancher("k3s"), node.containerd({}, {}, distribution="K3s")),
    "k0s without the snippet": lambda node: node.containerd({}, {}, distribution="k0s"),
    "containerd before its restart": lambda node: node.containerd(live={}),
    "crio before its restart": lambda node: (node.crio(live={}), node.kubelet(ON_CRIO)),
    "a stopped docker": lambda node: node.docker(unit="inactive"),
    "a kubelet with no cri": lambda node: (node.containerd(cri=False), node.kubelet(["kubelet"])),
}


@pytest.fixture
def node(monkeypatch, tmp_path):
    """Its driver is not loaded, and has no libraries."""
    monkeypatch.setattr(prepare.Driver, "find", lambda *_arguments: None)
    monkeypatch.setattr(pending, "refuse", lambda *_arguments, **_options: None)
    return Machine(monkeypatch, tmp_path)


def check(**values):
    return prepare.check(Request.of(ArgumentSpecValidator(ARGUMENTS).validate(values).validated_parameters))


@pytest.mark.parametrize("fault", FAULTS)
def test_what_fails_the_verification_is_refused_before_the_drain(node, fault):
    FAULTS[fault](node)
    with pytest.raises(GpuError, match="Run the site playbook first") as refusal:
        check(handlers=list(HANDLERS))
    assert node.fails().splitlines()[-1] in str(refusal.value)


def test_a_sound_runtime_passes_without_a_driver_and_with_the_users_handlers(node):
    handlers = {"nvidia": HANDLERS["nvidia"]}
    node.containerd(handlers, handlers)
    check(handlers=["nvidia"])
    with pytest.raises(GpuError, match="no handler nvidia-cdi"):
        check()


def test_a_runtime_that_the_verification_leaves_out_stops_no_upgrade(node, monkeypatch):
    node.docker(unit="inactive")
    check(runtimes=["none"])
    with pytest.raises(GpuError, match="Docker cannot be verified"):
        check()
    monkeypatch.setattr(workload, "current", lambda: "vm-passthrough")
    check()
