"""Files, commands, child processes, plans, the lock and stored state."""

import fcntl
import json
import os
import signal
import time

import pytest
from ansible.plugins.callback import CallbackBase
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands, files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError, HungError
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import (
    isolate,
    lock,
    own_files,
    processes,
    records,
    state,
)


def test_a_write_keeps_links_and_modes(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to(real)
    files.write(str(link), b"new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(GpuError, match="No space left"):
        files.write(str(tmp_path / "file"), b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_command_that_overruns_is_ended_with_its_children(tmp_path):
    with pytest.raises(HungError, match="did not finish"):
        commands.run(["sh", "-c", f"(sleep 0.5; touch {tmp_path}/late) & wait"], timeout=0.1)
    time.sleep(0.8)
    assert not (tmp_path / "late").exists()


def test_nvidia_variables_do_not_reach_commands(monkeypatch):
    monkeypatch.setenv("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH", "/elsewhere")
    assert "NVIDIA_" not in commands.run(["env"]).out


@pytest.mark.parametrize(
    ("ending", "error"),
    [(lambda: time.sleep(60), "did not answer"), (lambda: os.kill(os.getpid(), signal.SIGKILL), "crashed")],
)
def test_a_child_that_hangs_or_dies_keeps_what_it_gave(ending, error):
    def produce():
        yield "known"
        ending()

    got = []
    with pytest.raises(GpuError, match=error):
        got.extend(isolate.stream("it", produce, 1))
    assert got == ["known"]


def test_a_child_holds_none_of_our_files(tmp_path):
    def produce():
        yield sorted(processes.Process(os.getpid(), "").open_files)

    with open(tmp_path / "lock", "w"):
        (held,) = isolate.stream("it", produce, 5)
    assert [path for path in held if path != os.devnull and not path.startswith(("pipe:", "/memfd:"))] == []


@pytest.mark.parametrize(
    ("sleep", "pending", "stuck"),
    [("D (disk sleep)", "100", True), ("D (disk sleep)", "0", False), ("R", "100", False)],
)
def test_only_a_killed_process_that_still_sleeps_is_stuck(sleep, pending, stuck):
    assert processes.is_unkillable(f"Name:\tx\nState:\t{sleep}\nSigPnd:\t0000000000000{pending}\nShdPnd:\t0") == stuck


def test_ansible_prints_each_step_of_a_diff_on_its_own_line(tmp_path):
    plan = Plan()
    plan.add("first", print)
    plan.add("second", print, {"prepared": "second\n  detail"})
    plan.then("third", Plan, lambda: ["foreseen"])
    (tmp_path / "old").write_text("earlier\n")
    for name in ("new", "old"):
        own_files.plan_write(plan, f"{tmp_path}/{name}", "text\n")
    printed = CallbackBase()._get_diff(plan.report()["diff"]).splitlines()
    assert printed[:6] == ["first", "second", "  detail", "third", "  foreseen", f"write {tmp_path}/new"]
    assert f"--- before: {tmp_path}/old" in printed[6]


def test_a_later_plan_is_made_only_after_the_steps_before_it():
    done = []

    def later():
        plan = Plan(result={"saw": list(done)})
        plan.add("second", lambda: done.append(2))
        return plan

    plan = Plan()
    plan.add("first", lambda: done.append(1))
    assert plan.then("the rest", later).report()["changes"] == ["first", "the rest"]
    plan.apply()
    assert (done, plan.report()["changes"], plan.result) == ([1, 2], ["first", "second"], {"saw": [1]})


def test_the_wait_for_the_lock_is_bounded_and_names_the_holder(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "lock"))
    with open(lock.PATH, "w") as other:
        print(4242, file=other, flush=True)
        fcntl.flock(other, fcntl.LOCK_EX)
        with pytest.raises(GpuError, match="pid 4242"), lock.node_lock(wait=0.2):
            pass
    with lock.node_lock(wait=0), lock.node_lock(wait=0):
        assert files.peek(lock.PATH) == str(os.getpid())


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "not valid JSON"), (json.dumps({"format": 2}), "format 2"), ("[]", "not a JSON object")]
)
def test_a_record_that_cannot_be_read_is_refused(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    (tmp_path / "cdi.json").write_text(text)
    with pytest.raises(GpuError, match=cause):
        records.CDI.load()


def test_the_output_of_a_command_needs_no_disk(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "none"))
    assert commands.run(["sh", "-c", "echo out; echo err >/dev/stderr"]) == commands.Result(0, "out\n", "err\n")
