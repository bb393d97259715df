"""What an upgrade decides before it touches a node."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import journal, machines, pending, prepare


@pytest.fixture
def running(monkeypatch):
    found = []
    monkeypatch.setattr(pending.processes, "running", lambda: found)
    monkeypatch.setattr(pending, "stale_module", lambda: None)
    return lambda name, in_pod=False: found.append(SimpleNamespace(name=name, in_pod=in_pod, open_files=set()))


def request(**values):
    names = ("has_cluster", "own_drain", "allow_disruption", "allow_reboot", "stop_vms")
    return SimpleNamespace(**{**dict.fromkeys(names, False), **values})


def test_slurmd_in_a_pod_is_not_the_nodes(running):
    running("kubelet")
    running("slurmd", in_pod=True)
    assert pending.drains(request(has_cluster=True), None) == ["kubernetes"]


def test_a_vgpu_host_that_would_fail_its_verification_is_refused_before_the_drain(running, monkeypatch):
    monkeypatch.setattr(pending.vgpu_manager, "installed", lambda: True)
    monkeypatch.setattr(pending.fabric_mode.switches, "any_managed", lambda: True)
    with pytest.raises(GpuError, match="the fabric manager does not run"):
        pending.refuse(request(), ["tasks"], True)


def test_a_drain_in_slurm_is_no_consent_to_disturb_pods(running):
    running("kubelet")
    with pytest.raises(GpuError, match="no cluster is named"):
        pending.refuse(request(), ["slurm"], True)


def test_a_node_is_not_drained_for_a_reboot_that_a_machine_will_prevent(running, monkeypatch):
    monkeypatch.setattr(pending, "reboot", lambda: "a kernel waits")
    monkeypatch.setattr(machines, "affected", lambda reboot: [SimpleNamespace(pid=1, in_pod=False)] * reboot)
    with pytest.raises(GpuError, match="nvidia_upgrade_stop_vms"):
        pending.refuse(request(allow_reboot=True), ["slurm"], False)


def test_a_drained_node_keeps_its_downloads_or_is_sent_back_into_service(monkeypatch, tmp_path):
    def fetch(_target, _begun):
        raise GpuError("The mirror is down.")

    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(journal, "CACHE", str(tmp_path / "cache"))
    asked = SimpleNamespace(target="580.2")
    driver = SimpleNamespace(request=asked, wish=SimpleNamespace(flavour="open"), fetch=fetch)
    empty = {"paths": [], "packages": {}, "outgoing": [], "named": [], "held": [], "record": {}}
    begun = journal.Journal("580.1", "open", turn=1, new={"version": "580.2", "flavour": "open", **empty})
    prepare._prepare_again(begun, driver)
    assert begun.new and not begun.failure
    asked.target = "580.3"
    prepare._prepare_again(begun, driver)
    assert "The mirror is down" in begun.failure
    with pytest.raises(GpuError, match="Another run"):
        journal.held("1")


@pytest.mark.parametrize(("transient", "refused"), [("other\n", False), ("other\none\n", True)])
def test_a_machine_that_libvirt_could_not_start_again_is_not_stopped(monkeypatch, transient, refused):
    monkeypatch.setattr(machines.commands, "which", lambda name: name)
    monkeypatch.setattr(machines.commands, "run", lambda _argv: SimpleNamespace(out=transient))
    reason = machines.why_not_stop([SimpleNamespace(argv=["guest=one"], in_pod=False)], consent=True)
    assert ("no definition of one" in (reason or "")) == refused
