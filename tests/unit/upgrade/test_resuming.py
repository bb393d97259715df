"""What a run makes of the journal that another left. Those in the fixtures are as release 0.3.0 wrote them."""

import contextlib
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpunode.provision.plugins.module_utils._core import system
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import installed
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import (
    goal,
    journal,
    package_set,
    pending,
    phases,
    switch,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import strategies
from ansible_collections.gpunode.provision.plugins.modules._gpu_upgrade import ARGUMENTS
from harness import FIXTURES

OLD, NEW, NEWEST = "580.142", "580.178.04", "580.200"
PARAMETERS = {"NVreg_A": 1}


@pytest.fixture
def node(monkeypatch, tmp_path):
    """A node with driver packages, whose repository has three versions."""
    found = SimpleNamespace(installed=OLD, kind=installed.DATA_CENTER, fetched=[], offered=[OLD, NEW, NEWEST])

    def fetch_new(_source, choice, _had, _flavour, _own, name="new"):
        if choice.version not in found.offered:
            raise GpuError(f"No repository offers {choice.version}.")
        found.fetched.append(choice.version)
        return packages(choice.version, choice.flavour, name)

    def packages(version, flavour, name):
        path = tmp_path / "cache" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(version)
        return package_set.PackageSet(version, flavour, [str(path)], {}, [], [], [], {})

    gpus = [SimpleNamespace(passed_through=False, device_id=0x1EB8, driver=None, address="0000:07:00.0")]
    debian = {"ID": "debian", "VERSION_ID": "13"}
    for owner, name, value in [
        (state, "FOLDER", str(tmp_path)),
        (journal, "CACHE", str(tmp_path / "cache")),
        (phases, "node_lock", contextlib.nullcontext),
        (system, "os_release", lambda *_root: debian),
        (goal.pci, "gpus", lambda: gpus),
        (goal.guards, "host_gpus", lambda: gpus),
        (goal.guards, "before_changing_packages", lambda *_args: None),
        (goal.roots, "DriverRoot", lambda: SimpleNamespace(library_version=found.installed)),
        (goal.kmod, "on_disk", lambda: SimpleNamespace(flavour="open")),
        (goal.offers, "of_every_source", contextlib.nullcontext),
        (goal.driver_packages, "candidates", lambda *_args: [SimpleNamespace(version=v) for v in found.offered]),
        (installed, "find", lambda: installed.Driver(found.kind, found.installed)),
        (installed, "packages", lambda version: ["libcuda1"] * (version == found.installed)),
        (package_set, "source_for", lambda *_args: SimpleNamespace(repository=None)),
        (package_set, "fetch_new", fetch_new),
        (package_set, "fetch_old", lambda _new, version, flavour: packages(version, flavour, "old")),
        (pending, "require_provisioned", lambda: None),
        (pending, "reboot", lambda: None),
        (pending.module_params, "plan", lambda wanted: SimpleNamespace(steps=wanted.content)),
        (pending.processes, "running", list),
        (goal.roots, "find", lambda _path: None),
        (strategies.Chooser, "choose", lambda _self: []),
        (strategies.Chooser, "unproved", lambda _self, _ways: []),
    ]:
        monkeypatch.setattr(owner, name, value)
    return found


def call(phase, **values):
    given = {"phase": phase, "own_drain": True, **values}
    return phases.run({**ArgumentSpecValidator(ARGUMENTS).validate(given).validated_parameters, "bundle": None}, False)


def released(node, stage, **changes):
    shutil.copy(FIXTURES / f"upgrade/{stage}.json", records.UPGRADE.path)
    records.UPGRADE.save({**records.UPGRADE.load(), **changes})
    node.installed = NEW if stage in ("switched", "closing") and not changes.get("failure") else OLD


def switched(**changes):
    replace(journal.load(), stage="switched", boot_id="one", **changes).save()


def closing(node, **values):
    """Leave the node as an upgrade to NEW does whose return tasks have failed."""
    turn = call("prepare", **{"target": NEW, **values})["turn"]
    switched()
    node.installed = NEW
    call("commit", turn=turn)
    node.fetched.clear()


def goal_of(begun):
    return begun.stage, begun.new and begun.new["version"], begun.old and begun.old["version"], begun.failure


@pytest.mark.parametrize("stage", ["prepared", "stopped", "switched", "closing"])
def test_a_released_journal_resumes_at_its_stage_and_keeps_its_version(node, stage):
    released(node, stage)
    before = records.UPGRADE.load()
    assert call("preflight")["offered"] == [NEW]
    assert call("prepare", target=NEW)["stage"] == stage
    after = records.UPGRADE.load()
    assert {key for key in before if before[key] != after[key]} == {"turn"}
    assert node.fetched == []


@pytest.mark.parametrize("stage", ["prepared", "stopped", "switched", "closing"])
def test_a_released_journal_that_was_going_back_ends_with_its_first_reason(node, stage):
    released(node, stage, failure="It broke.")
    assert call("prepare", target=call("preflight")["offered"][0])["failure"] == "It broke."


def test_going_back_before_the_return_needs_no_repository(node):
    closing(node)
    node.offered = []
    assert call("preflight", version=OLD)["offered"] == [OLD]
    assert call("prepare", target=OLD, version=OLD)["drains"] == ["tasks"]
    assert goal_of(journal.load()) == ("switched", OLD, OLD, None)
    assert goal.load(journal.load().new).is_cached()


@pytest.mark.parametrize(("target", "fetched"), [(OLD, [OLD]), (NEWEST, [OLD, NEWEST])])
def test_downloads_that_a_released_commit_removed_are_fetched_again(node, target, fetched):
    released(node, "closing")
    call("prepare", target=target, version=target)
    assert (goal_of(journal.load()), node.fetched) == (("switched", target, OLD, None), fetched)


def test_a_download_that_fails_does_not_send_the_node_into_service(node):
    closing(node)
    with pytest.raises(GpuError, match="No repository offers"):
        call("prepare", target="580.9", version="580.9")
    assert goal_of(journal.load()) == ("closing", NEW, OLD, None)


@pytest.mark.parametrize("change", [{"module_params": PARAMETERS}, {"repartitions": True}, {"force": True}])
def test_any_other_change_comes_before_the_return_too(node, change):
    closing(node)
    call("prepare", target=NEW, **change)
    assert goal_of(journal.load()) == ("switched", NEW, OLD, None)


def test_a_driver_that_the_patch_tasks_brought_can_be_left_before_the_return(node):
    closing(node, target=OLD, force=True)
    assert call("preflight")["offered"] == [NEW]
    call("prepare", target=OLD, version=OLD)
    assert goal_of(journal.load()) == ("switched", OLD, OLD, None)


@pytest.mark.parametrize("stage", ["prepared", "closing"])
def test_a_node_that_failed_and_is_still_drained_goes_straight_to_another_version(node, stage):
    released(node, stage, failure="It broke.", machines=["one"])
    call("prepare", target=NEWEST, version=NEWEST)
    assert goal_of(journal.load()) == ("prepared", NEWEST, OLD, None)
    assert (journal.load().machines, journal.load().drains) == (["one"], ["tasks"])


def test_a_flavour_and_a_lower_version_that_are_left_out_on_resuming_are_not_undone(node):
    node.installed = NEWEST
    closing(node, version=NEW, flavour="proprietary", source="nvidia")
    assert call("preflight")["accepts"] == [NEW]
    assert call("prepare", target=NEW)["stage"] == "closing"


def test_parameters_that_are_already_written_still_keep_the_version_of_a_resumed_run(node):
    call("prepare", module_params=PARAMETERS)
    switched()
    seen = call("preflight")
    assert (seen["offered"], seen["resumes"], seen["reconfigures"]) == ([OLD], True, True)


def test_parameters_that_site_has_written_count_as_new(node, monkeypatch):
    assert not call("preflight")["reconfigures"]
    monkeypatch.setattr(pending.module_params, "awaits_reload", lambda: True)
    seen = call("preflight", branch="580")
    assert (seen["reconfigures"], seen["keeps"]) == (True, OLD)
    assert call("preflight", version=NEW)["keeps"] == ""


@pytest.mark.parametrize("way_on", [{"own_verification": True}, {"own_verification": False}, {"version": OLD}])
def test_verify_tasks_that_were_cut_off_are_not_skipped_by_leaving_them_out(node, way_on):
    call("prepare", target=NEW, own_verification=True)
    switched()
    with pytest.raises(GpuError, match="nvidia_upgrade_verify_tasks"):
        call("prepare", target=NEW)
    assert call("prepare", target=way_on.get("version", NEW), **way_on)["stage"] == "switched"


def rejected(node, **values):
    """Leave the node as an upgrade does whose verify tasks have failed on NEW."""
    turn = call("prepare", own_verification=True, **values)["turn"]
    switched(old=None)
    node.installed = NEW
    call("revert", turn=turn, failure="Too slow.")
    return turn


NO_WAY_BACK = [{"target": NEW, "require_rollback": False}, {"target": OLD, "force": True}]


@pytest.mark.parametrize("began", NO_WAY_BACK, ids=["asked", "patched"])
@pytest.mark.parametrize("asked", [{"target": NEW}, {"target": NEWEST, "version": NEWEST}], ids=["same", "other"])
@pytest.mark.parametrize("named", [True, False])
def test_verify_tasks_that_failed_are_not_skipped_by_leaving_them_out(node, began, asked, named):
    rejected(node, **began)
    assert call("preflight")["offered"] == [NEW]
    with pytest.raises(GpuError, match="nvidia_upgrade_verify_tasks"):
        call("prepare", **asked)
    assert journal.load().failure == "Too slow."
    assert call("prepare", own_verification=named, **asked)["failure"] is None


@pytest.mark.parametrize("began", NO_WAY_BACK, ids=["asked", "patched"])
def test_a_rejected_driver_is_left_for_the_old_one_without_the_verify_tasks(node, began):
    rejected(node, **began)
    assert call("preflight", version=OLD)["offered"] == [OLD]
    call("prepare", target=OLD, version=OLD)
    call("prepare", target=call("preflight")["offered"][0])
    assert (journal.load().new["version"], journal.load().failure) == (OLD, None)


def test_a_run_that_only_goes_on_with_the_rollback_does_not_forget_the_verify_tasks(node):
    call("prepare", target=NEW, own_verification=True)
    switched(failure="Too slow.")
    assert call("prepare", target=NEW)["failure"] == "Too slow."
    with pytest.raises(GpuError, match="nvidia_upgrade_verify_tasks"):
        call("prepare", target=NEWEST, version=NEWEST)


@pytest.fixture
def switching(monkeypatch):
    monkeypatch.setattr(switch.downtime, "restore_record", lambda _journal: None)
    monkeypatch.setattr(switch, "_change_parameters", lambda *_args: None)
    monkeypatch.setattr(switch.dkms, "ensure_built", lambda _version: None)


@pytest.mark.parametrize("began", NO_WAY_BACK, ids=["asked", "patched"])
def test_a_rollback_that_would_keep_the_rejected_driver_fails(node, switching, began):
    turn = rejected(node, **began)
    with pytest.raises(GpuError, match=f"{OLD} was not kept for a rollback"):
        call("switch", turn=turn)


def test_a_rollback_that_would_keep_the_rejected_flavour_fails(node, switching, monkeypatch):
    turn = rejected(node, target=OLD, flavour="proprietary", source="nvidia", require_rollback=False)
    node.installed = OLD
    assert call("switch", turn=turn)["failure"] == "Too slow."
    monkeypatch.setattr(goal.kmod, "on_disk", lambda: SimpleNamespace(flavour="proprietary"))
    with pytest.raises(GpuError, match="was not kept for a rollback"):
        call("switch", turn=turn)


@pytest.mark.parametrize("asked", [{"target": NEW}, {"target": OLD, "version": OLD}], ids=["same", "old"])
@pytest.mark.parametrize("named", [True, False])
def test_return_tasks_that_failed_are_not_skipped_by_leaving_them_out(node, asked, named):
    closing(node, own_return=True)
    before = records.UPGRADE.load()
    with pytest.raises(GpuError, match="nvidia_upgrade_return_tasks"):
        call("prepare", **asked)
    assert records.UPGRADE.load() == before
    assert goal.load(journal.load().old).is_cached()
    assert call("prepare", own_return=named, **asked)["failure"] is None
    assert journal.load().returns is named


def test_without_a_drain_of_the_users_only_going_back_needs_no_return_tasks(node):
    closing(node, own_return=True, own_drain=False, allow_disruption=True)
    with pytest.raises(GpuError, match="nvidia_upgrade_return_tasks"):
        call("prepare", target=NEW, own_drain=False, allow_disruption=True)
    call("prepare", target=OLD, version=OLD, own_drain=False, allow_disruption=True)
    assert goal_of(journal.load()) == ("switched", OLD, OLD, None)


def test_a_drained_node_whose_runtime_would_fail_is_returned_unchanged(node, monkeypatch):
    released(node, "prepared")
    monkeypatch.setattr(strategies.Chooser, "unproved", lambda _self, _ways: ["Docker is stopped."])
    told = call("prepare", target=NEW)
    assert told["stage"] == "prepared"
    assert "Docker is stopped." in str(told["failure"])


def test_a_node_that_is_halfway_goes_on_whatever_its_runtimes(node, monkeypatch):
    closing(node)
    monkeypatch.setattr(strategies.Chooser, "unproved", lambda _self, _ways: ["Docker is stopped."])
    call("prepare", target=OLD, version=OLD)
    assert goal_of(journal.load()) == ("switched", OLD, OLD, None)


def test_consent_leaves_no_trace_in_the_journal(node, monkeypatch):
    monkeypatch.setattr(goal.next_kernel, "release", lambda: "6.1")
    texts = set()
    for consent in (True, False):
        turn = call("prepare", target=NEW, allow_reboot=consent, allow_disruption=consent, stop_vms=consent)["turn"]
        texts.add(json.dumps({**records.UPGRADE.load(), "turn": 0}))
        call("end", turn=turn)
    assert len(texts) == 1


@pytest.mark.parametrize("kind", installed.LICENSED, ids=lambda kind: kind.name)
@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ({"version": NEW}, "nvidia_driver_version"),
        ({"branch": "595"}, "nvidia_driver_branch"),
        ({"flavour": "proprietary"}, "nvidia_driver_flavour"),
        ({"files": [{"name": "driver", "src": "/new.run", "checksum": "0" * 64}]}, "nvidia_driver_runfile_src"),
    ],
)
def test_vgpu_software_refuses_a_request_that_it_cannot_meet_by_name(node, kind, asked, name):
    node.kind = kind
    assert call("preflight", version=OLD, flavour="open")["offered"] == [OLD]
    with pytest.raises(GpuError, match=f"{name} asks for .* {kind.title} {OLD}.*{kind.variables}_src"):
        call("preflight", **asked)


def test_a_lost_rollback_file_is_asked_of_the_controller_under_its_own_name(node, monkeypatch):
    closing(node)
    # The driver came from a file, and the patch tasks have changed it.
    replace(journal.load(), new=None, old=None).save()
    monkeypatch.setattr(installed, "packages", lambda _version: [])
    rollback = {"name": goal.ROLLBACK, "checksum": "0" * 64, "remote_src": False}
    assert call("prepare", target=NEW, module_params=PARAMETERS, files=[rollback])["needs_files"] == [goal.ROLLBACK]


def test_the_gate_outlasts_a_run_that_leaves_it_out_until_one_lifts_it(node, monkeypatch):
    monkeypatch.setattr(phases.gate, "require_possible", lambda *_arguments: None)
    assert [call("prepare", target=NEW, accept=each)["gated"] for each in (True, None, False)] == [True, True, False]


TO_DRA = {"allocator": "dra", "moves_from": "device-plugin"}


def halfway_through_a_move():
    turn = call("prepare", **TO_DRA)["turn"]
    call("move", turn=turn)
    return turn


@pytest.mark.parametrize(("named", "target"), [(None, "dra"), ("dra", "dra"), ("device-plugin", "device-plugin")])
def test_a_move_that_is_halfway_goes_on_or_turns_to_what_is_named(node, named, target):
    halfway_through_a_move()
    seen = call("preflight")
    assert (seen["keeps"], seen["resumes"], seen["reconfigures"]) == (OLD, True, True)
    answer = call("prepare", **({"allocator": named} if named else {}))
    assert (answer["stage"], answer["move"]) == ("moving", {"origin": "device-plugin", "target": target})
    assert node.fetched == []


def test_a_move_that_was_going_back_goes_forwards_again_only_if_it_is_asked_for(node):
    call("revert", turn=halfway_through_a_move(), failure="It broke.")
    assert call("prepare")["failure"] == "It broke."
    assert call("prepare", allocator="dra")["failure"] is None


def test_a_move_that_had_not_begun_is_dropped_by_a_run_that_does_not_ask_for_it(node):
    call("prepare", **TO_DRA)
    assert call("prepare")["stage"] == "closing"
    answer = call("prepare", target=NEW)
    assert (answer["stage"], answer["move"]) == ("prepared", None)


@pytest.mark.parametrize("other", [{"target": NEW}, {"force": True}, {"repartitions": True}])
def test_a_move_shares_its_turn_with_no_other_change(node, other):
    with pytest.raises(GpuError, match="changes nothing else on a node"):
        call("prepare", **TO_DRA, **other)
    assert journal.load() is None
    halfway_through_a_move()
    with pytest.raises(GpuError, match="Finish the move first"):
        call("prepare", **other)


def test_a_move_waits_for_the_end_of_a_drivers_upgrade(node):
    released(node, "switched")
    with pytest.raises(GpuError, match="an earlier upgrade is unfinished"):
        call("prepare", **TO_DRA)


def test_the_run_that_only_returns_a_moved_node_takes_no_newer_driver(node):
    call("commit", turn=halfway_through_a_move())
    seen = call("preflight", allocator="dra")
    assert (seen["keeps"], seen["reconfigures"]) == (OLD, True)
