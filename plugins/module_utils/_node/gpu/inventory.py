"""Record the GPUs that a node should have, by PCI address. One that leaves the bus would otherwise go unnoticed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..host import records
from . import access, kmod, nested, pci, procfs, roots

ADDRESS = re.compile(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)


def recorded() -> list[str]:
    record = records.GPUS.load()
    return record["addresses"] if record else []


def expected(forget: Sequence[str] = ()) -> list[str]:
    """Return every GPU recorded or on the bus, except those handed to virtual machines."""
    for address in forget:
        if not ADDRESS.fullmatch(address.strip()):
            raise Refused(f"{address!r} is not a PCI address such as 0000:3b:00.0.")
    on_bus = pci.gpus()
    known = set(recorded()) - set(map(pci.normalise, forget))
    own = lent() if nested.is_nested() else {gpu.address for gpu in on_bus}
    return sorted((known | own) - {gpu.address for gpu in on_bus if gpu.passed_through})


def lent() -> set[str]:
    """Return the GPUs that a nested node can open. Their nodes are named after the host's minors, not an index."""
    minors = {address: each["minor"] for address, each in procfs.details(files.listdir(procfs.GPUS)).items()}
    return {address for address, minor in minors.items() if minor is not None and not access.obstacle(minor)}


def require_lent(driver_root: str | None) -> None:
    """Raise Refused if the host has not lent a driver and GPUs, which a nested node cannot fix itself."""
    if kmod.loaded() is None or "nvidia-uvm" not in kmod.majors():
        lacks = "its host has not loaded the nvidia and nvidia_uvm modules. Run the site playbook on the host"
    elif not roots.find(driver_root).library(roots.NVML):
        lacks = "it was not given the driver's libraries. Create it with NVIDIA's runtime, as nvkind does"
    elif not lent():
        lacks = "it can open none of its host's GPUs. The doctor playbook compares what it sees of them"
    else:
        return
    raise Refused(f"This node is a container, and {lacks}.")


def plan(forget: Sequence[str]) -> Plan:
    result = Plan()
    records.GPUS.plan_save(result, {"addresses": expected(forget)})
    return result


def why_missing(address: str) -> str:
    gpu = next((gpu for gpu in pci.gpus() if gpu.address == address), None)
    if gpu is None:
        return (
            f"GPU {address} is no longer on the PCI bus. Power-cycle or service the node. "
            "If the GPU was removed for good, list it in nvidia_cdi_forget_gpus."
        )
    if nested.is_nested() and address not in lent():
        return (
            f"This node is a container, and can no longer open GPU {address}. If its host took the GPU away for good, "
            "list it in nvidia_cdi_forget_gpus."
        )
    if gpu.driver not in (None, "nvidia"):
        return f"GPU {address} is held by the {gpu.driver} driver."
    return f"GPU {address} is on the PCI bus, but the driver cannot reach it. Look for NVRM lines in the kernel log."
