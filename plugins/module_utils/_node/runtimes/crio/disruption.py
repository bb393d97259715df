"""What a restart of CRI-O would stop."""

from __future__ import annotations

from ...._core import files, versions
from ...host import processes, systemd
from .config import Settings


def of_restart(unit: str, followers: list[str], goal: Settings, version: str) -> list[str]:
    """The harm, in words. Empty if every container would keep running."""
    return _stopped(unit, followers) + _wipe(goal, version)


def _stopped(unit: str, followers: list[str]) -> list[str]:
    """Containers outlive CRI-O, unless their monitors are in its unit."""
    harm = [f"restart {name}, which depends on it" for name in followers if name != "kubelet.service"]
    inside = [each for each in processes.containers() if f"/{unit}" in files.peek(f"/proc/{each.pid}/cgroup")]
    if inside and systemd.show([unit], "KillMode")[unit]["KillMode"] not in ("process", "none"):
        harm.append(f"stop {len(inside)} container(s) whose conmon runs in {unit}")
    return harm


def _wipe(goal: Settings, version: str) -> list[str]:
    """CRI-O removes all pods as it starts, unless its version files name its own minor version."""
    for path in filter(None, goal.version_files.values()):
        last = versions.find(files.peek(path))
        if versions.key(last or "")[:2] == versions.key(version)[:2]:
            continue
        if processes.containers() or any(each.name == "conmonrs" for each in processes.running()):
            return [f"remove every pod, because CRI-O {version} is installed and {path} names {last or 'no version'}"]
    return []
