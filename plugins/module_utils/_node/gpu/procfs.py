"""What the loaded driver says in /proc, and the sysfs attributes that wait for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._core import files
from ..._core.errors import GpuError
from ..host import isolate
from . import kmod, pci

GPUS = "/proc/driver/nvidia/gpus"
MIG_MINORS = "/proc/driver/nvidia-caps/mig-minors"


def fields(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in files.peek(path).splitlines())
    return {key.strip(): value.strip() for key, _colon, value in pairs}


def details(addresses: list[str], timeout: float = 5) -> dict[str, dict[str, Any]]:
    """Name, UUID, minor and SR-IOV counts by address. A GPU that does not answer in time is left out."""

    def produce() -> Iterator[Any]:
        return isolate.each(_details, addresses)

    found: dict[str, dict[str, Any]] = {}
    try:
        kmod.refuse_if_stuck()
        for address, values in isolate.stream("The driver", produce, timeout) if addresses else ():
            found[address] = values
    except GpuError:
        pass  # NVML is asked too, and gives the reason.
    return found


def _details(address: str) -> tuple[str, dict[str, Any]]:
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
