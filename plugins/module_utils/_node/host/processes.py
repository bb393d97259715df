"""What /proc says about running processes."""

from __future__ import annotations

import contextlib
import os
import signal
from dataclasses import dataclass

from ..._core import files


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    """The kernel's name for it: at most 15 characters."""

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"

    @property
    def argv(self) -> list[str]:
        return files.peek(f"/proc/{self.pid}/cmdline").rstrip("\0").split("\0")

    @property
    def open_files(self) -> set[str]:
        paths = set()
        for descriptor in files.listdir(f"/proc/{self.pid}/fd"):
            with contextlib.suppress(OSError):
                paths.add(os.readlink(f"/proc/{self.pid}/fd/{descriptor}"))
        return paths

    @property
    def in_pod(self) -> bool:
        return "kubepods" in files.peek(f"/proc/{self.pid}/cgroup")

    @property
    def survived_kill(self) -> bool:
        threads = f"/proc/{self.pid}/task"
        return any(is_unkillable(files.peek(f"{threads}/{thread}/status")) for thread in files.listdir(threads))


def is_unkillable(status: str) -> bool:
    """Return whether a /proc/PID/status text shows an uninterruptible sleep with SIGKILL pending."""
    fields = {key: value.strip() for key, _colon, value in (line.partition(":") for line in status.splitlines())}
    pending = int(fields.get("SigPnd", "0"), 16) | int(fields.get("ShdPnd", "0"), 16)
    return fields.get("State", "").startswith("D") and bool(pending >> (signal.SIGKILL - 1) & 1)


def running() -> list[Process]:
    return [Process(int(pid), files.peek(f"/proc/{pid}/comm")) for pid in files.listdir("/proc") if pid.isdigit()]


def containers() -> list[Process]:
    """Return the supervisors of running containers."""
    return [process for process in running() if process.name in ("containerd-shim", "conmon")]


def control_plane() -> list[Process]:
    return [
        process
        for process in running()
        if process.name in ("kube-apiserver", "etcd", "k3s-server")
        or (process.name in ("k3s", "rke2") and "server" in " ".join(process.argv).split())
    ]


def is_control_plane() -> bool:
    return bool(control_plane())
