"""What KubeVirt, libvirt and Slurm have to know about this node's GPUs, beyond its facts. Read-only."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterable
from typing import Any

from ..._core import files
from ..gpu import nodes, nvml, procfs
from . import facts, slurm

PCI_IDS = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids", "/usr/share/pci.ids")


def describe(timeout: float = nvml.TIMEOUT) -> dict[str, Any]:
    found = facts.gather(timeout=timeout)
    devices, minors = found["devices"], procfs.mig_minors()
    for gpu in devices:
        for mig in gpu["mig"]["devices"]:
            instance = f"gpu{gpu['minor']}/gi{mig['gpu_instance']}"
            keys = (f"{instance}/access", f"{instance}/ci{mig['compute_instance']}/access")
            mig["capabilities"] = [f"{nodes.CAPS}{minors[key]}" for key in keys if key in minors]
            mig["absent_capabilities"] = [path for path in mig["capabilities"] if not os.path.exists(path)]
    database = next(filter(None, map(files.peek, PCI_IDS)), "")
    return {
        "hostname": socket.gethostname().partition(".")[0],
        "workload": found["workload"],
        "devices": devices,
        "slurm": slurm.describe(),
        "pci_names": pci_names(database, (gpu["pci_device_id"] for gpu in devices)),
    }


def pci_names(database: str, device_ids: Iterable[str]) -> dict[str, str]:
    """Return the names in the text of pci.ids, where a vendor's devices follow it, indented by one tab."""
    vendor = re.search(r"^10de .*\n((?:[\t#].*\n?)*)", database, re.MULTILINE)
    names = dict(re.findall(r"^\t([0-9a-f]{4}) +(.*\S)", vendor[1] if vendor else "", re.MULTILINE))
    return {device: names[device] for device in device_ids if device in names}
