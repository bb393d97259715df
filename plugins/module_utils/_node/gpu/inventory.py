"""The GPUs that a node should have, by PCI address. One that leaves the bus would otherwise go unnoticed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..host import state
from ..host.errors import NodeError
from ..host.plan import Plan
from . import pci

RECORD = "gpus"
ADDRESS = re.compile(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)


def expected(forget: Sequence[str] = ()) -> list[str]:
    """Every GPU recorded or on the bus, except those handed to virtual machines."""
    for address in forget:
        if not ADDRESS.fullmatch(address.strip()):
            raise NodeError(f"{address!r} is not a PCI address such as 0000:3b:00.0.")
    on_bus = pci.gpus()
    recorded = set(state.load(RECORD).get("addresses", [])) - set(map(pci.normalise, forget))
    return sorted((recorded | {gpu.address for gpu in on_bus}) - {gpu.address for gpu in on_bus if gpu.passed_through})


def plan(forget: Sequence[str]) -> Plan:
    result = Plan()
    result.file(state.path(RECORD), state.render({"addresses": expected(forget)}))
    return result


def why_missing(address: str) -> str:
    gpu = next((gpu for gpu in pci.gpus() if gpu.address == address), None)
    if gpu is None:
        return (
            f"GPU {address} is no longer on the PCI bus. Power-cycle or service the node. "
            "If the GPU was removed for good, list it in nvidia_cdi_forget_gpus."
        )
    if gpu.driver not in (None, "nvidia"):
        return f"GPU {address} is held by the {gpu.driver} driver."
    return f"GPU {address} is on the PCI bus, but the driver cannot reach it. Look for NVRM lines in the kernel log."
