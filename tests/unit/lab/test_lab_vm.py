"""The parts of the lab's virtual machine that need no emulator."""

import subprocess
import sys

import pytest
from lab import LabError
from lab.vm import VirtualMachine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    found = VirtualMachine("unit")
    found.folder.mkdir(parents=True)
    return found


@pytest.mark.parametrize("is_its_qemu", [True, False])
def test_removal_kills_the_recorded_process_only_if_that_is_the_machine(machine, is_its_qemu):
    pid_file = machine.folder / "pid"
    words = [sys.executable, "-c", "print(flush=True); input()", *(["-pidfile", pid_file] if is_its_qemu else [])]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        pid_file.write_text(f"{process.pid}\n")
        assert [each.name for each in VirtualMachine.all()] == ["unit"]
        machine.remove()
        process.communicate(b"\n")
    assert process.returncode == (-9 if is_its_qemu else 0)
    assert VirtualMachine.all() == []


def test_a_machine_that_has_stopped_shows_its_console_and_its_old_port_is_not_tried(machine):
    (machine.folder / "console.log").write_text("Kernel panic - not syncing: Attempted to kill init!\n")
    with pytest.raises(LabError, match=r"(?s)unit is not running.*Kernel panic"):
        machine.run("true")
