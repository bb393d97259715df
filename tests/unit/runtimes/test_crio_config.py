"""How CRI-O's files add up, and what our drop-in says."""

from types import SimpleNamespace

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import (
    config,
    daemon,
    drop_in,
    low_level,
    runtime,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.service import Service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.planning import Transaction

CRUN = b"""[crio.runtime.runtimes.crun]
runtime_path = "/usr/libexec/crio/crun"
monitor_path = "/usr/libexec/crio/conmon"
monitor_env = ["TOKEN=secret"]
container_min_memory = "500KiB"
allowed_annotations = ["io.kubernetes.cri-o.Devices", "cdi.k8s.io"]
"""


def rendered(*contents, **request):
    theirs = config.merge(dict(zip("abc", contents)), "1.33.0")
    return drop_in.render(theirs, config.Settings(), Request(**request))


def handlers(content):
    return tomllib.loads(content.decode())["crio"]["runtime"]["runtimes"]


def test_every_file_counts_in_walking_order_and_a_table_is_replaced_whole(tmp_path):
    for name in ("a/z", "a.conf", ".hidden", "b.rpmsave"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(CRUN)
    (tmp_path / "b.rpmsave").write_bytes(b'\xef\xbb\xbf[Crio.Runtime.runtimes.crun]\r\nruntime_root = "/r"\r\n')
    sources = config.read("", str(tmp_path))
    assert list(sources) == [str(tmp_path / name) for name in (".hidden", "a/z", "a.conf", "b.rpmsave")]
    assert list(config.with_file(sources, "", "absent", None)) == list(sources)
    assert config.merge(sources, "1.33.0").handlers["crun"] == {"runtime_root": "/r"}


@pytest.mark.parametrize(("version", "name"), [("1.30.9", "runc"), ("1.31.0", "crun")])
def test_the_built_in_handler_follows_the_version(version, name):
    assert drop_in.template(config.merge({}, version)) == name


@pytest.mark.parametrize("default", ['runtime_type = "vm"', 'runtime_path = "/opt/nvidia-container-runtime"'])
def test_handlers_copy_a_plain_handler_and_never_allow_cdi_annotations(default):
    content = rendered(CRUN, f'[crio.runtime]\ndefault_runtime = "x"\n[crio.runtime.runtimes.x]\n{default}\n'.encode())
    assert handlers(content)["nvidia-cdi"] == {
        "runtime_path": "/usr/local/bin/nvidia-container-runtime.cdi",
        "runtime_type": "oci",
        "monitor_path": "/usr/libexec/crio/conmon",
        "monitor_env": ["TOKEN=secret"],
        "allowed_annotations": ["io.kubernetes.cri-o.Devices"],
    }
    assert "secret" not in drop_in.view("f", content)


def test_a_handler_that_already_runs_our_binary_is_left_to_its_owner():
    theirs = b'[crio.runtime.runtimes.nvidia]\nruntime_path = "/usr/bin/nvidia-container-runtime"\n'
    assert list(handlers(rendered(theirs))) == ["nvidia-cdi"]


def test_a_path_stays_text():
    assert handlers(rendered(handlers={"a": '/x"\\ ]#'}))["a"]["runtime_path"] == '/x"\\ ]#'


def test_an_unknown_default_and_a_wrong_type_are_refused():
    with pytest.raises(GpuError, match="no handler kata"):
        rendered(default_handler="kata")
    with pytest.raises(GpuError, match="cdi_spec_dirs in a has the wrong type"):
        rendered(b'[crio.runtime]\ncdi_spec_dirs = "/etc/cdi"\n')


def test_flags_outrank_variables_and_both_outrank_files():
    variables = {"CONTAINER_CONFIG_DIR": "/ignored", "CONTAINER_CDI_SPEC_DIRS": "/a,/b", "CONTAINER_CONFIG": ""}
    crio = daemon.Crio(Service("crio", ["-d", "drop", "--runtimes=x:/opt/x:/run/x"], variables, "/opt"))
    found = crio.settings({"f": b'[crio.runtime]\ncdi_spec_dirs = ["/c"]\n'}, "1.33.0")
    assert (crio.main, crio.drop_in) == ("", "/opt/drop/zz-gpu-node.conf")
    assert (found.spec_dirs, found.binaries["x"]) == (["/a", "/b"], "/opt/x")


def test_the_nvidia_runtimes_list_is_edited_in_place():
    before = b'# mine\r\n[nvidia-container-runtime]\r\nruntimes = ["/none"] # why\r\nmode = "auto"\r\n'
    after = low_level.with_list(before, ["/none", "/bin/sh"])
    assert after == before.replace(b'"/none"', b'"/none", "/bin/sh"')
    assert (low_level.finds_one(before, "f"), low_level.finds_one(after, "f")) == (False, True)


@pytest.mark.parametrize(
    ("last", "busy", "wipes"),
    [('"1.33.0+abc"', True, False), ('"1.32.9"', True, True), (None, True, True), ('"1.32.9"', False, False)],
)
def test_a_restart_into_another_minor_version_counts_as_removing_the_pods(tmp_path, monkeypatch, last, busy, wipes):
    if last:
        (tmp_path / "version").write_text(last)
    monkeypatch.setattr(daemon.processes, "running", lambda: [SimpleNamespace(name="conmon", pid=0)] * busy)
    monkeypatch.setattr(service, "followers", lambda _unit: [])
    monkeypatch.setattr(service, "invocation", lambda _unit: "")
    goal = daemon.Crio(Service("crio", folder=str(tmp_path))).settings(
        {"f": b'crio.version_file = "version"'}, "1.33.4"
    )
    planned = Transaction(runtime.CrioJournal(unit="crio.service"))
    runtime._plan_restart(planned, (goal, goal, goal), Request(required=False), "1.33.4", edited=True)
    assert (planned.journal.restart, "remove every pod" in str(planned.warnings)) == (not wipes, wipes)


def test_a_default_that_does_not_exist_is_traced_to_its_file_in_any_letter_case():
    goal = config.merge({"site.conf": b'[crio.runtime]\nDefault_Runtime = "Crun"\n'}, "1.33.0")
    with pytest.raises(GpuError, match=r"site\.conf makes Crun the default"):
        runtime._review(goal, Request(), "ours")
