"""How often a package manager is run. It is a script of the test's own."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import base as packages_base
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import apt
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import rpm


@pytest.mark.parametrize(("tool", "words"), [(apt, "Could not get lock"), (rpm, "System management is locked")])
def test_only_a_held_lock_is_waited_for_and_not_for_ever(tmp_path, monkeypatch, tool, words):
    monkeypatch.setattr(packages_base.wait.time, "sleep", lambda _seconds: None)
    once = f"test -e {tmp_path}/tried && exit; touch {tmp_path}/tried; echo {words} >&2; exit 1"
    assert tool.locked(["sh", "-c", once], 10).code == 0
    assert tool.locked(["false"], 10, check=False).code == 1
    monkeypatch.setattr(packages_base, "LOCK_WAIT", 0)
    with pytest.raises(GpuError, match=words):
        tool.locked(["sh", "-c", f"echo {words} >&2; exit 1"], 10, check=False)


def test_dpkg_is_asked_again_only_when_its_database_may_have_changed(tmp_path, monkeypatch):
    status, calls, program = (tmp_path / name for name in ("status", "calls", "dpkg-query"))
    program.write_text(f"#!/bin/sh\nprintf . >> {calls}; cat {status}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(apt, "DATABASE", str(tmp_path))

    def look_twice():
        calls.write_text("")
        return [apt.installed()["make"].version for _time in range(2)], len(calls.read_text())

    for version in "12":
        (tmp_path / "new").write_text(f"ii \tmake\t{version}\n")
        (tmp_path / "new").rename(status)
        assert look_twice() == ([version, version], 1)
    apt.locked(["true"], 10)
    assert look_twice()[1] == 1
    (tmp_path / "updates").mkdir()
    (tmp_path / "updates/0000").touch()
    assert look_twice()[1] == 2
