"""A change that cannot begin leaves nothing behind, and one whose pod dies is taken back by a shell on the node."""

import errno
import os
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import lock, program_file, state, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction import worker
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.journal import (
    Change,
    Journal,
)


class ToyJournal(Journal):
    KIND, LABEL = "toy", "Toy"


@pytest.fixture
def node(monkeypatch, tmp_path):
    """Its systemctl and systemd-run only note their arguments, one on each line."""
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(systemd, "UNIT_FOLDER", str(tmp_path / "units"))
    monkeypatch.setattr(systemd, "booted", lambda: True)
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "run/lock"))
    monkeypatch.setattr(program_file, "executable", bytes)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("systemctl", "systemd-run"):
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" >>{tmp_path}/{name}.log\n")
        (tmp_path / name).chmod(0o755)
    config, added = tmp_path / "it's a $config", tmp_path / "drop in"
    config.write_text("old")
    changes = [Change.of(str(added), None, b"added"), Change.of(str(config), b"old", b"new")]
    return SimpleNamespace(
        folder=tmp_path,
        config=config,
        added=added,
        journal=ToyJournal(changes, unit="toy.service", restart=True),
        calls=lambda name: (tmp_path / f"{name}.log").read_text().splitlines(),
    )


def test_an_edit_since_the_plan_stops_every_write_and_outlasts_the_rollback(node):
    node.config.write_text("theirs")
    with pytest.raises(Failed, match="Somebody else changed"):
        node.journal.write()
    assert not node.added.exists()
    node.journal.restore()
    assert node.config.read_text() == "theirs"


@pytest.mark.parametrize("files_with_room", [0, 1, 2])
def test_a_journal_that_fills_the_disk_is_not_left_open(node, monkeypatch, files_with_room):
    replace, room = os.replace, list(range(files_with_room))

    def replace_until_full(source, target):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_until_full)
    with pytest.raises(Failed, match="No space left"):
        node.journal.open(b"bundle")
    assert not ToyJournal.is_open()


def test_a_journal_whose_unit_does_not_start_is_not_left_open(node):
    (node.folder / "systemd-run").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n")
    node.journal.open(b"bundle")
    assert ToyJournal.is_open()
    with pytest.raises(Failed, match="Failed to connect to bus"):
        worker.start(node.journal)
    assert not ToyJournal.is_open() and node.config.read_text() == "old"


def cut_off_in_a_pod(node, *, confirmed):
    """Write the files in a process that dies at once, and then run what it gave to systemd-run."""
    pod = os.fork()
    if not pod:
        try:
            with worker.guarded(node.journal):
                node.journal.write()
                if confirmed:
                    ToyJournal.close()
                os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pod, 0)[1] == 0 and node.config.read_text() == "new"
    subprocess.run([word for word in node.calls("systemd-run") if not word.startswith("--")], check=True, timeout=30)


def test_the_shell_restores_the_files_and_restarts_the_daemon(node):
    cut_off_in_a_pod(node, confirmed=False)
    assert node.config.read_text() == "old" and not node.added.exists()
    assert node.calls("systemctl") == ["reset-failed", "toy.service", "restart", "toy.service"]
    assert not ToyJournal.is_open() and not list((node.folder / "run").iterdir())


def test_the_shell_leaves_a_confirmed_change_alone(node):
    cut_off_in_a_pod(node, confirmed=True)
    assert (node.config.read_text(), node.added.read_text()) == ("new", "added")
    assert not (node.folder / "systemctl.log").exists()


def test_a_pod_that_ends_its_change_dismisses_the_shell(node):
    with worker.guarded(node.journal):
        node.journal.write()
        ToyJournal.close()
    assert node.calls("systemctl")[-2:] == ["stop", "gpu-node-toy-change.service"]
    assert not list((node.folder / "run").iterdir())
