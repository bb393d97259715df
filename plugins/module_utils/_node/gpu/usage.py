"""Who has a GPU, a MIG instance or a VFIO device."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from functools import cached_property

from ..._core import files
from ..host import processes
from . import access, monitors, nodes

# These are stopped for as long as a change needs it.
PAUSABLE = (*nodes.DRIVER_DAEMONS, "nv-hostengine", "nvidia-vgpu-mgr", "nvidia-vgpud")
MOST_NAMED = 5


class Users:
    """One look at the processes, taken when it is first needed."""

    @cached_property
    def _open(self) -> list[tuple[processes.Process, set[str]]]:
        return [(process, process.open_files) for process in processes.running()]

    def of_node(self, path: str) -> list[str]:
        holders = (process for process, paths in self._open if path in paths)
        return [str(process) for process in holders if process.name not in PAUSABLE and not monitors.owns(process)]

    def of_vfio(self, folder: str) -> list[str]:
        """`folder` is a PCI device or an mdev in sysfs. A VM opens its group, or with iommufd its own node."""
        wanted = {vfio_node(folder), *(f"/dev/vfio/devices/{name}" for name in files.listdir(f"{folder}/vfio-dev"))}
        return [str(process) for process, paths in self._open if paths & wanted]

    def any_vm(self) -> bool:
        return any(path.startswith("/dev/vfio/") for _process, paths in self._open for path in paths)

    @cached_property
    def _containers(self) -> list[processes.Process]:
        """One process of each container with a /dev of its own. A privileged one has every node, and is left out."""
        found: dict[int, processes.Process] = {}
        for process in sorted(processes.running(), key=lambda process: process.pid):
            with contextlib.suppress(OSError):
                found.setdefault(os.stat(f"/proc/{process.pid}/root/dev").st_dev, process)
        found.pop(os.stat("/dev").st_dev, None)
        return [process for process in found.values() if not access.numbers(f"/proc/{process.pid}/root/dev/kmsg")]

    def containers_with(self, path: str) -> list[processes.Process]:
        """Those that were given a node, whether or not they use it just now."""
        return [each for each in self._containers if access.numbers(f"/proc/{each.pid}/root{path}")]

    def given(self, path: str, *, pods_too: bool = True) -> list[str]:
        return [f"the container of {each}" for each in self.containers_with(path) if pods_too or not each.in_pod]


def vfio_node(folder: str) -> str:
    return f"/dev/vfio/{files.link_name(f'{folder}/iommu_group')}"


def named(pids: Iterable[int]) -> list[str]:
    return [str(processes.Process(pid, files.peek(f"/proc/{pid}/comm") or "a process")) for pid in pids]


def listing(users: Iterable[str]) -> str:
    return ", ".join(list(dict.fromkeys(users))[:MOST_NAMED])
