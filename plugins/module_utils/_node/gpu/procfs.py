"""Read what the loaded driver says in /proc, and the sysfs attributes that wait for it."""

from __future__ import annotations

import contextlib
from typing import TypedDict

from ..._core import files
from ..._core.errors import GpuError
from ..host import isolate
from . import kmod, pci

GPUS = "/proc/driver/nvidia/gpus"
MIG_MINORS = "/proc/driver/nvidia-caps/mig-minors"


class Details(TypedDict):
    name: str | None
    uuid: str | None
    minor: int | None
    total_vfs: int | None
    num_vfs: int | None


def fields(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in files.peek(path).splitlines())
    return {key.strip(): value.strip() for key, _colon, value in pairs}


def details(addresses: list[str], timeout: float = 5) -> dict[str, Details]:
    """Return each GPU's details by address. A GPU that does not answer in time is left out."""
    found: dict[str, Details] = {}
    # NVML is asked too, and gives the reason.
    with contextlib.suppress(GpuError):
        kmod.refuse_if_stuck()
        if addresses:
            found.update(isolate.stream("The driver", lambda: isolate.each(_details, addresses), timeout))
    return found


def _details(address: str) -> tuple[str, Details]:
    information = fields(f"{GPUS}/{address}/information")
    uuid, minor = information.get("GPU UUID", "?"), information.get("Device Minor", "")
    return address, {
        "name": information.get("Model"),
        "uuid": None if "?" in uuid else uuid,
        "minor": int(minor) if minor.isdigit() else None,
        "total_vfs": pci.number(f"{pci.DEVICES}/{address}/sriov_totalvfs"),
        "num_vfs": pci.number(f"{pci.DEVICES}/{address}/sriov_numvfs"),
    }


def mig_minors() -> dict[str, int]:
    lines = (line.split() for line in files.peek(MIG_MINORS).splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) == 2 and words[1].isdigit()}
