"""Share containers between devices, so that a wrong entry for any one of them still shows. Pure functions.

A container gets the union of its devices' entries. So each GPU has its own subset of a few containers, and all those
subsets have one size: for any two GPUs, some container then asks for the one and not for the other. The MIG devices of
a GPU share device nodes, so each is also in a container without any of its siblings.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..cdi.devices import Device

# The host has nothing to keep apart, so this only bounds the processes that start together.
ON_HOST = 8


@dataclass(frozen=True)
class Group:
    members: list[Device]
    """One container asks for these."""
    tested: list[Device]
    """It uses CUDA on these. Each device is tested in one group."""


def alone(device: Device) -> Group:
    return Group([device], [device])


def for_host(devices: list[Device]) -> list[Group]:
    return [Group(part, part) for part in (devices[at : at + ON_HOST] for at in range(0, len(devices), ON_HOST))]


def for_containers(devices: list[Device]) -> list[Group]:
    """Return 5 groups for 8 GPUs, and 13 for 16 GPUs with 7 MIG devices each."""
    by_gpu: dict[str, list[Device]] = {}
    for device in devices:
        by_gpu.setdefault(device.gpu.uuid, []).append(device)
    divided = [own for own in by_gpu.values() if len(own) > 1]
    without_siblings = [list(filter(None, row)) for row in itertools.zip_longest(*divided)]
    groups = [Group(members, []) for members in (*_gpus_apart(list(by_gpu.values())), *without_siblings)]
    if len(groups) >= len(devices):
        return list(map(alone, devices))
    for device in devices:
        own = (group for group in groups if any(member is device for member in group.members))
        min(own, key=lambda group: len(group.tested)).tested.append(device)
    return groups


def _gpus_apart(gpus: list[list[Device]]) -> list[list[Device]]:
    """By Sperner's theorem no fewer containers give each GPU a subset that lies within no other."""
    count = next(count for count in itertools.count(2) if math.comb(count, count // 2) >= len(gpus))
    containers: list[list[Device]] = [[] for _number in range(count)]
    for own, subset in zip(gpus, itertools.combinations(containers, count // 2)):
        for members in subset:
            members += own
    return list(filter(None, containers))


def suspects(views: Sequence[tuple[Group, dict[str, Any] | None]]) -> set[str]:
    """Return the UUIDs of the devices that have to be tried alone, given what each container saw, if anything.

    An entry gives no more than what all its containers have in common. A device that turned up unasked is a suspect
    too, since other entries may have made up for what its own lacks.
    """
    found: set[str] = set()
    common: dict[str, set[str]] = {}
    for group, view in views:
        asked = {device.uuid for device in group.members}
        # The probe would override a CUDA_VISIBLE_DEVICES that the runtime has set, as no job does.
        if view is None or "visible" not in view or view.get("masked"):
            found |= asked
            continue
        found |= asked.symmetric_difference(view["visible"])
        seen = {*view["visible"], *view["nodes"]}
        for uuid in asked:
            common[uuid] = common.get(uuid, seen) & seen
    nodes = {device.uuid: f"nvidia{device.gpu.minor}" for group, _view in views for device in group.members}
    return {uuid for uuid, node in nodes.items() if uuid in found or common[uuid] - {uuid, node}}
