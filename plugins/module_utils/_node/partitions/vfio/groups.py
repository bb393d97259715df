"""Read IOMMU groups. A VM gets a device only if the host has let go of every other device in its group."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...._core import files
from ...._core.errors import Refused
from ...gpu import pci

# Host and PCI bridges stay the host's, and VFIO allows that.
BRIDGES = ("0x0600", "0x0604")
KINDS = {"0x01": "storage controller", "0x02": "network card", "0x03": "display adapter", "0x0c03": "USB controller"}


@dataclass(frozen=True)
class Member:
    address: str
    ids: str
    """These are the vendor and the device, such as 10de:20b0."""
    kind: str
    driver: str | None

    @classmethod
    def read(cls, address: str) -> Member:
        folder = f"{pci.DEVICES}/{address}"
        ids = ":".join(files.peek(f"{folder}/{name}").removeprefix("0x") for name in ("vendor", "device"))
        return cls(address, ids, files.peek(f"{folder}/class"), files.link_name(f"{folder}/driver"))

    @property
    def on_vfio(self) -> bool:
        return "vfio" in (self.driver or "")

    def __str__(self) -> str:
        kind = next((name for prefix, name in KINDS.items() if self.kind.startswith(prefix)), "device")
        return f"the {kind} {self.address} ({self.ids}, driver {self.driver or 'none'})"


def members(gpu: str) -> list[Member]:
    """Return the GPU and then the rest of its group, without the bridges."""
    others = [name for name in files.listdir(f"{pci.DEVICES}/{gpu}/iommu_group/devices") if name != gpu]
    return [member for member in map(Member.read, [gpu, *others]) if not member.kind.startswith(BRIDGES)]


def is_part_of(member: Member, gpus: Collection[str]) -> bool:
    """Return whether it is one of these GPUs, or a card's audio or USB function."""
    slots = {gpu.rpartition(".")[0] for gpu in gpus}
    return member.ids.startswith("10de:") and member.address.rpartition(".")[0] in slots


def to_hand_over(gpu: str, chosen: Collection[str]) -> list[Member]:
    """Return the GPU's group, or raise Refused if the host would lose something with it."""
    group, gpus = members(gpu), {each.address for each in pci.gpus()}
    for member in group:
        if is_part_of(member, chosen):
            continue
        if member.address in gpus:
            raise Refused(
                f"GPU {gpu} shares its IOMMU group with GPU {member.address}, so a VM gets both or neither. "
                "Nothing was changed. Choose both."
            )
        if member.driver not in (None, "pci-stub") and not member.on_vfio:
            raise Refused(
                f"GPU {gpu} shares its IOMMU group with {member}, which the host would lose. Nothing was changed. "
                "Move the GPU to another slot, or turn on ACS in the firmware."
            )
    return group
