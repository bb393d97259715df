"""Find NVIDIA devices on the PCI bus. Only attributes that the kernel caches are read, so nothing here can hang."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core import files, once
from ..._core.errors import Failed

DEVICES = "/sys/bus/pci/devices"
NVIDIA = "0x10de"
GPU_CLASSES = ("0x0300", "0x0302")
NVSWITCH_CLASS = "0x0680"
# Chipset bridges of old nForce boards share the NVSwitch class, under lower ids.
FIRST_NVSWITCH_ID = 0x1AC0

# Each architecture's ids run from its entry to the next one.
ARCHITECTURES = (
    (0x0000, "kepler-or-older"),
    (0x1340, "maxwell"),
    (0x15F0, "pascal"),
    (0x1600, "maxwell"),
    (0x1B00, "pascal"),
    (0x1D80, "volta"),
    (0x1E00, "turing"),
    (0x2000, "ampere"),
    (0x2180, "turing"),
    (0x2200, "ampere"),
    (0x2300, "hopper"),
    (0x2400, "ampere"),
    (0x2600, "ada"),
    (0x2900, "blackwell"),
)


@dataclass(frozen=True)
class Device:
    address: str
    device_id: int
    driver: str | None = None
    numa_node: int | None = None
    iommu_group: int | None = None

    @property
    def architecture(self) -> str:
        return [name for first, name in ARCHITECTURES if first <= self.device_id][-1]

    @property
    def passed_through(self) -> bool:
        """Return whether it is withheld from the host, for a virtual machine."""
        return self.driver == "pci-stub" or "vfio" in (self.driver or "")

    def __str__(self) -> str:
        return f"{self.address} (PCI id {self.device_id:04x}, {self.architecture})"


def gpus() -> list[Device]:
    return _scan(GPU_CLASSES)


def nvswitches() -> list[Device]:
    return [device for device in _scan((NVSWITCH_CLASS,)) if device.device_id >= FIRST_NVSWITCH_ID]


def normalise(address: str) -> str:
    """Return an address as sysfs writes it. NVML uses capitals and a longer domain, and lspci leaves that out."""
    *domain, bus, slot = address.strip().lower().split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{slot}"


def number(path: str) -> int | None:
    text = files.peek(path)
    return int(text) if text.isdigit() else None


@once.observed
def _scan(classes: tuple[str, ...]) -> list[Device]:
    found = []
    for address in files.listdir(DEVICES):
        folder = f"{DEVICES}/{address}"
        if files.peek(f"{folder}/vendor") != NVIDIA or not files.peek(f"{folder}/class").startswith(classes):
            continue
        if files.link_name(f"{folder}/physfn"):
            continue
        group = files.link_name(f"{folder}/iommu_group") or ""
        found.append(
            Device(
                address=address,
                device_id=_device_id(f"{folder}/device"),
                driver=files.link_name(f"{folder}/driver"),
                numa_node=number(f"{folder}/numa_node"),
                iommu_group=int(group) if group.isdigit() else None,
            )
        )
    return found


def _device_id(path: str) -> int:
    try:
        return int(files.peek(path) or "0", 16)
    except ValueError as error:
        raise Failed(f"{path} does not hold a PCI device id.") from error
