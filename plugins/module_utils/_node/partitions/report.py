"""Describe layouts as modules and facts return them."""

from __future__ import annotations

import os
from typing import Any

from ..._core import files
from ..gpu import pci
from .model import VENDOR_VFIO, Card, Vgpu


def instances(card: Card) -> list[dict[str, Any]]:
    return [
        {"profile": each.profile, "start": each.start, "id": each.id, "devices": each.device_names}
        for each in card.instances
    ]


def vgpu_facts(card: Card | None) -> dict[str, Any]:
    if card is None:
        return {"interface": None, "mixed_sizes": None, "types": [], "devices": []}
    types = [
        {
            "id": kind.id,
            "name": kind.name,
            "full_name": kind.full_name,
            "memory_mib": kind.memory_mib,
            "max_instances": kind.most,
            "mig_backed": kind.profile_id is not None,
        }
        for kind in card.types
    ]
    return {"interface": card.interface, "mixed_sizes": card.mixed_sizes, "types": types, "devices": vgpus(card)}


def vgpus(card: Card) -> list[dict[str, Any]]:
    return [_vgpu(card, vgpu) for vgpu in card.vgpus]


def _vgpu(card: Card, vgpu: Vgpu) -> dict[str, Any]:
    kind, function = card.vgpu_type(vgpu.type), card.function_address(vgpu)
    return {
        "type": vgpu.type,
        "full_name": kind and kind.full_name,
        "type_id": kind and kind.id,
        "interface": card.interface,
        "uuid": None if card.interface == VENDOR_VFIO else vgpu.uuid,
        "function": function,
        "function_device_id": files.peek(f"{pci.DEVICES}/{function}/device").removeprefix("0x") or None,
        # Only root sees other users' open files.
        "in_use": bool(vgpu.holders) if os.geteuid() == 0 else None,
    }
