"""What every runtime gets from the registry and from the one transaction."""

import json
from functools import partial

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node import cli
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import (
    lock,
    own_files,
    records,
    state,
    systemd,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import registry, service, stored
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction import flow
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.journal import (
    Change,
    Journal,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.planning import Transaction


class ToyJournal(Journal):
    KIND, LABEL = "toy", "Toy"

    def verify_files(self):
        if any(stored.decode(change.new) == b"bad" for change in self.changes):
            raise Refused("Toy rejects its config.")


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(systemd, "UNIT_FOLDER", str(tmp_path / "units"))
    monkeypatch.setattr(systemd, "booted", lambda: False)
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "run/lock"))
    monkeypatch.setattr(service, "invocation", lambda _unit: "start")
    monkeypatch.setattr(service, "followers", lambda _unit: [])
    (tmp_path / "config").write_text("old")
    return tmp_path / "config"


def plan(config, new, content, *, restart=False, started_with=None):
    planned = Transaction(ToyJournal(unit="toy.service"))
    planned.plan_restart(Request(restart=restart), list)
    changes = [Change.of(str(config), config.read_bytes(), new)]
    planned.plan_files(changes, lambda _path, _content: "", started_with or {}, records.CRIO, content)
    return planned


@pytest.mark.parametrize("runtime", registry.MANAGED, ids=lambda runtime: runtime.name)
def test_each_runtime_has_its_boot_command_and_its_unit_is_known_as_ours(runtime, capsys):
    assert cli.main([f"{runtime.name}-restore", "--boot"]) == 0
    assert "Nothing had to be restored" in capsys.readouterr().out
    assert f"/etc/systemd/system/gpu-node-{runtime.name}-restore.service" in own_files.SIGNS


def test_a_check_reports_what_a_run_does_and_writes_nothing(config, tmp_path):
    planner = partial(plan, config, b"new", {"taken": []})
    predicted = flow.run(ToyJournal, planner, b"", check=True).report()
    assert list(tmp_path.iterdir()) == [config] and config.read_text() == "old"
    assert flow.run(ToyJournal, planner, b"", check=False).report() == predicted
    assert (predicted["changes"], config.read_text()) == ([f"write {config}"], "new")
    assert [record.name for record in records.present()] == ["crio"]
    assert not flow.run(ToyJournal, planner, b"", check=False).changes


def test_a_refusal_after_the_write_is_a_failure_and_is_rolled_back(config):
    with pytest.raises(Failed, match=r"rejects its config\. The previous config is back"):
        flow.run(ToyJournal, partial(plan, config, b"bad", {}), b"", check=False)
    assert (config.read_text(), records.present()) == ("old", [])


def test_the_record_comes_before_its_files_and_goes_after_them(config):
    assert [each.path for each in plan(config, b"new", {}).journal.changes] == [records.CRIO.path, str(config)]
    records.CRIO.save({})
    assert [each.path for each in plan(config, b"new", None).journal.changes] == [str(config), records.CRIO.path]


def test_a_restart_falls_back_on_what_the_daemon_started_with_even_where_nothing_is_written(config):
    started_with = {str(config): stored.encode(b"older")}
    assert plan(config, b"old", {}, started_with=started_with).journal.changes == []
    planned = plan(config, b"old", {}, restart=True, started_with=started_with)
    assert planned.report()["changes"] == ["restart toy.service"]
    planned.journal.restore()
    assert config.read_text() == "older"


@pytest.mark.parametrize(
    ("unit", "words"), [("toy.service", "stop a job.*gpu_allow_disruption"), ("", "no systemd unit")]
)
def test_a_restart_that_cannot_be_made_is_refused_or_deferred(unit, words):
    planned = Transaction(ToyJournal(unit=unit))
    with pytest.raises(Refused, match=words) as refusal:
        planned.plan_restart(Request(), lambda: ["stop a job"])
    planned.plan_restart(Request(), lambda: ["stop a job"], may_defer=True)
    assert (planned.changes, planned.restart_required, planned.warnings) == ([], True, [str(refusal.value)])


@pytest.mark.parametrize(
    ("is_open", "kind", "words"), [(False, Refused, "Nothing was changed"), (True, Failed, "cut off")]
)
def test_a_refusal_says_that_nothing_changed_unless_a_recovery_came_first(config, is_open, kind, words):
    def refuse():
        raise Refused("It cannot be done.")

    if is_open:
        ToyJournal(changes=[Change.of(str(config), b"older", b"old")]).save()
    with pytest.raises(kind, match=words):
        flow.run(ToyJournal, refuse, b"", check=False)
    assert config.read_text() == ("older" if is_open else "old")


def test_a_journal_with_a_member_of_a_later_release_is_not_acted_on(config):
    ToyJournal(changes=[Change.of(str(config), b"older", b"old")]).save()
    with open(ToyJournal.path(), "r+") as stream:
        members = {**json.load(stream), "later": True}
        stream.seek(0)
        stream.truncate()
        json.dump(members, stream)
    with pytest.raises(Failed, match=r"not a record of this release\. Reboot the node"):
        flow.run(ToyJournal, list, b"", check=False)
    assert config.read_text() == "old" and ToyJournal.is_open()
