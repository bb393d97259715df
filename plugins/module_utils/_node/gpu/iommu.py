"""Tell whether GPUs are behind an IOMMU, without which VFIO gives none to a virtual machine, and if not, why."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core import files
from . import pci, procfs

INTEL_ON = "intel_iommu=on"
VENDORS = {"GenuineIntel": "intel", "AuthenticAMD": "amd", "HygonGenuine": "amd"}
FIRMWARE_SETTINGS = {"intel": "VT-d", "amd": "AMD-Vi (IOMMU)", "arm": "the SMMU"}
ACPI_TABLES = "/sys/firmware/acpi/tables"
IN_A_VM = "If the node is a virtual machine, give it a virtual IOMMU."


@dataclass(frozen=True)
class Boot:
    vendor: str | None
    arguments: list[str]
    """These are the running kernel's."""
    tables: Sequence[str] = ()
    """These are the names of the firmware's ACPI tables, where they can be seen."""

    @classmethod
    def read(cls) -> Boot:
        vendor = VENDORS.get(procfs.fields("/proc/cpuinfo").get("vendor_id", ""))
        arguments, tables = split(files.peek("/proc/cmdline")), files.listdir(ACPI_TABLES)
        return cls("arm" if os.uname().machine == "aarch64" else vendor, arguments, tables)

    def values(self, name: str) -> list[str]:
        """Return the values of an argument. The kernel takes dashes and underscores in a name alike."""
        pairs = (argument.partition("=") for argument in self.arguments)
        return [value for key, _equals, text in pairs if key.replace("-", "_") == name for value in text.split(",")]

    @property
    def switched_off(self) -> str | None:
        """Return the argument that turns the IOMMU off."""
        for name in ("iommu", f"{self.vendor}_iommu"):
            if [value for value in self.values(name) if value in ("on", "off")][-1:] == ["off"]:
                return f"{name}=off"
        return None

    @property
    def obstacle(self) -> str | None:
        """Return why adding intel_iommu=on would not help, and what would."""
        if self.switched_off:
            return f"The kernel was started with {self.switched_off}. Take that out of the boot loader, and reboot."
        if self.vendor == "intel" and self.tables and "DMAR" not in self.tables:
            return f"The firmware offers none: it has no DMAR table. Turn on VT-d there, and reboot. {IN_A_VM}"
        if self.vendor == "intel" and "on" not in self.values("intel_iommu"):
            return None
        kernel = f"was started with {INTEL_ON}" if self.vendor == "intel" else "needs no argument for it on this CPU"
        setting = FIRMWARE_SETTINGS.get(self.vendor or "", "the IOMMU")
        return f"The kernel {kernel}, so the firmware offers none. Turn on {setting} there, and reboot. {IN_A_VM}"


def split(command_line: str) -> list[str]:
    """Return the kernel's own arguments, without quotes. What follows -- is for init."""
    words = [word.replace('"', "") for word in re.findall(r'(?:[^\s"]|"[^"]*"?)+', command_line)]
    return words[: words.index("--")] if "--" in words else words


def finding(gpus: Sequence[pci.Device]) -> str | None:
    outside = ", ".join(gpu.address for gpu in gpus if gpu.iommu_group is None)
    return f"GPU {outside} is in no IOMMU group, so no virtual machine can be given it." if outside else None


def why_missing(gpus: Sequence[pci.Device]) -> str | None:
    """Return the cause and the cure, or None if every one of these GPUs has a group."""
    found = finding(gpus)
    if found is None:
        return None
    cure = f"The kernel needs {INTEL_ON}, which the site playbook adds when it is run with gpu_allow_reboot=true."
    return f"{found} {Boot.read().obstacle or cure}"
