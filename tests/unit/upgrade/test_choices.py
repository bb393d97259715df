"""What an upgrade decides before it touches a node."""

from types import SimpleNamespace

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpunode.provision.plugins.filter._agreed import agreed
from ansible_collections.gpunode.provision.plugins.module_utils._node.host.errors import NodeError
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import holders, journal, pending, phases


def seen(system, *offered):
    return {"system": system, "offered": list(offered)}


def test_each_system_gets_the_newest_version_that_all_its_nodes_are_offered():
    fleet = {"a": seen("x", "580.3", "580.2", "580.1"), "b": seen("x", "580.2", "580.1"), "c": seen("y", "580.3")}
    assert agreed(fleet) == {"x": "580.2", "y": "580.3"}


def test_nodes_with_no_version_in_common_are_named():
    with pytest.raises(AnsibleFilterError, match=r"a can have 580\.3; b can have 580\.2"):
        agreed({"a": seen("x", "580.3"), "b": seen("x", "580.2")})


@pytest.fixture
def running(monkeypatch):
    found = []
    monkeypatch.setattr(pending.processes, "running", lambda: found)
    monkeypatch.setattr(pending, "stale_module", lambda: None)
    return lambda name, in_pod=False: found.append(SimpleNamespace(name=name, in_pod=in_pod))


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
    with pytest.raises(NodeError, match="the fabric manager does not run"):
        pending.refuse(request(), ["tasks"], True)


def test_a_drain_in_slurm_is_no_consent_to_disturb_pods(running):
    running("kubelet")
    with pytest.raises(NodeError, match="no cluster is named"):
        pending.refuse(request(), ["slurm"], True)


def test_a_node_is_not_drained_for_a_reboot_that_a_machine_will_prevent(running, monkeypatch):
    monkeypatch.setattr(pending, "reboot", lambda: "a kernel waits")
    monkeypatch.setattr(holders, "machines", lambda every: [SimpleNamespace(pid=1, in_pod=False)] * every)
    with pytest.raises(NodeError, match="nvidia_upgrade_stop_vms"):
        pending.refuse(request(allow_reboot=True), ["slurm"], False)


def test_a_drained_node_keeps_its_downloads_or_is_sent_back_into_service(monkeypatch, tmp_path):
    def fetch(_target, _begun):
        raise NodeError("The mirror is down.")

    monkeypatch.setattr(journal.state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(journal, "CACHE", str(tmp_path / "cache"))
    driver = SimpleNamespace(wish=SimpleNamespace(flavour="open"), fetch=fetch)
    empty = {"paths": [], "packages": {}, "outgoing": [], "named": [], "held": [], "record": {}}
    begun = journal.Journal("580.1", "open", turn=1, new={"version": "580.2", "flavour": "open", **empty})
    phases._prepare_again(begun, driver, "580.2")
    assert begun.new and not begun.failure
    phases._prepare_again(begun, driver, "580.3")
    assert "The mirror is down" in begun.failure
    with pytest.raises(NodeError, match="Another run"):
        journal.held("1")
