"""Find the kinds of device that hosts offer to virtual machines, and their resource names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._core.errors import Refused
from ..client import objects
from ..nodes import labels

MDEV, VENDOR_VFIO, WHOLE = "mdev", "vendor-vfio", "passthrough"
DOMAIN = "nvidia.com"


@dataclass(frozen=True, order=True)
class Offer:
    kind: str
    device_id: str
    """This is the PCI function's id, as four digits. It is empty for an mdev."""
    name: str
    """This is a vGPU type's full name, or a GPU's name in pci.ids. It is empty if the host has no such name."""

    def resource(self, names: Mapping[str, str]) -> str:
        """Return the user's choice, else the name under which NVIDIA's sandbox device plugin offers it."""
        chosen = next((names[key] for key in self.keys if key in names), None)
        words = self.name.upper().replace("/", "_").replace(".", "_") if self.kind == WHOLE else self.name
        joined = re.sub(r"\s+", "_", words.strip())
        own = re.sub(r"\W", "", joined, flags=re.ASCII) if self.kind == WHOLE else joined
        return chosen or f"{DOMAIN}/{own or self.device_id}"

    @property
    def keys(self) -> list[str]:
        """Return what may stand for it in the user's names."""
        if self.kind == WHOLE:
            return [self.device_id]
        return [self.name.lower(), self.name.lower().rpartition(" ")[2], self.device_id]


def passed_through(gpu: dict[str, Any]) -> bool:
    return "vfio" in (gpu["driver"] or "")


def vgpus(gpu: dict[str, Any]) -> list[dict[str, Any]]:
    return list(objects.dig(gpu, "vgpu", "devices", default=[]))


def of_host(described: dict[str, Any]) -> list[Offer]:
    found = set()
    for gpu in described["devices"]:
        if passed_through(gpu):
            found.add(Offer(WHOLE, gpu["pci_device_id"], described["pci_names"].get(gpu["pci_device_id"], "")))
        for vgpu in vgpus(gpu):
            if _is_described(vgpu):
                kind, device_id = (MDEV, "") if vgpu["uuid"] else (VENDOR_VFIO, vgpu["function_device_id"])
                found.add(Offer(kind, device_id, vgpu["full_name"]))
    return sorted(found)


def undescribed(described: dict[str, Any]) -> list[str]:
    """Return the addresses of the GPUs that may have vGPUs which the facts lack, or cannot name."""
    return [
        gpu["pci_address"]
        for gpu in described["devices"]
        # Only a card that has answered has a value for mixed_sizes.
        if (described["workload"] == labels.VGPU and not passed_through(gpu) and gpu["vgpu"]["mixed_sizes"] is None)
        or not all(map(_is_described, vgpus(gpu)))
    ]


def _is_described(vgpu: dict[str, Any]) -> bool:
    return bool(vgpu["full_name"] and (vgpu["uuid"] or vgpu["function_device_id"]))


def parse_names(given: Mapping[Any, Any]) -> dict[str, str]:
    """Return resource names by PCI device id or vGPU type, in lower case."""
    names = {}
    for key, value in given.items():
        if not isinstance(value, str):
            raise Refused(f"The resource name for {key} must be text, such as {DOMAIN}/GA102GL_A10.")
        name = value.strip() if "/" in value else f"{DOMAIN}/{value.strip()}"
        objects.check_pair(name, "", "resource name")
        word = str(key).strip().lower()
        device = re.fullmatch("(?:10de:|0x)?([0-9a-f]{4})(?:10de)?", word)
        names[device[1] if device else word] = name
    return names


def unused(names: Mapping[str, str], offers: list[Offer]) -> list[str]:
    keys = sorted(set(names) - {key for offer in offers for key in offer.keys})
    return [f"nvidia_consumers_resource_names has {', '.join(keys)}, which no device matches."] if keys else []
