"""Find and displace other programs that partition GPUs. Two owners would undo each other at every boot."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..host import backups, processes, systemd
from .model import Card, Layout, Vgpu

MIG_PARTED = "nvidia-mig-manager.service"
MDEVCTL = "/etc/mdevctl.d"
# mdevctl reads every folder in its own, so its definitions are kept outside.
SET_ASIDE = "/etc/gpu-node/set-aside/mdevctl.d"
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
MIG_MANAGER = ("nvidia-mig-mana", "MIG manager", "migManager")
VGPU_DEVICE_MANAGER = ("nvidia-k8s-vgpu", "vGPU device manager", "vgpuDeviceManager")


@dataclass
class Takeover:
    """This holds the steps that displace other owners, and those that bring them back if the layout fails."""

    allowed: bool
    role: str
    plan: Plan = field(default_factory=Plan)
    undo: Plan = field(default_factory=Plan)

    def of_mig(self) -> None:
        _refuse_operator(*MIG_MANAGER)
        if systemd.booted() and systemd.file_state(MIG_PARTED) == "enabled":
            self._require(f"mig-parted divides this node's GPUs at each boot, through {MIG_PARTED}")
            for steps, verb in ((self.plan, "disable"), (self.undo, "enable")):
                steps.add(f"{verb} {MIG_PARTED}", partial(backups.switch_unit, backups.PARTITIONS, MIG_PARTED, verb))

    def of_vgpus(self, cards: Iterable[Card]) -> None:
        _refuse_operator(*VGPU_DEVICE_MANAGER)
        for path in (path for card in cards for path in mdevctl_definitions(card)):
            self._require(f"mdevctl makes a vGPU at each boot, from {path}")
            aside = SET_ASIDE + path.removeprefix(MDEVCTL)
            self.plan.add(f"set {path} aside as {aside}", partial(files.move, path, aside))
            self.undo.add(f"put {path} back", partial(_put_back, aside, path))

    def _require(self, found: str) -> None:
        if not self.allowed:
            raise Refused(
                f"{found}, and would undo this layout. Nothing was changed. Set {self.role}_take_over to replace it."
            )


def plan_put_back() -> Plan:
    """Plan to put mdevctl's definitions back, unless it has new ones under their names."""
    result = Plan()
    for aside in sorted(glob.glob(f"{SET_ASIDE}/*/*")):
        path = MDEVCTL + aside.removeprefix(SET_ASIDE)
        if not os.path.lexists(path):
            result.add(f"put {path} back", partial(_put_back, aside, path))
    return result


def with_defined_vgpus(card: Card, recorded: Layout) -> Layout:
    """Return the layout with the vGPUs that mdevctl defines. VMs name their UUIDs even while they do not exist."""
    vgpus = list(recorded.vgpus or ())
    names = {f"nvidia-{kind.id}": kind.name for kind in card.types}
    for path in mdevctl_definitions(card):
        parent, uuid = path.lower().split("/")[-2:]
        kind, known = names.get(str(_definition(path).get("mdev_type"))), (*vgpus, *card.vgpus)
        if kind and UUID.fullmatch(uuid) and all(vgpu.uuid != uuid for vgpu in known):
            free = [number for number in range(card.total_functions) if all(each.function != number for each in known)]
            own = [number for number in free if card.functions[number : number + 1] == (parent,)]
            vgpus.append(Vgpu(kind, next(iter(own or free), None), uuid))
    return replace(recorded, vgpus=tuple(vgpus))


def mdevctl_definitions(card: Card) -> list[str]:
    """Return those that start by themselves. Functions that are not up yet are known only to share the GPU's bus."""
    bus = card.address.rpartition(":")[0] + ":"
    own = (bus,) if card.total_functions and not card.functions else (card.address, *card.functions)
    parents = [name for name in files.listdir(MDEVCTL) if name.startswith(own)]
    paths = (f"{MDEVCTL}/{parent}/{name}" for parent in parents for name in files.listdir(f"{MDEVCTL}/{parent}"))
    return [path for path in paths if _definition(path).get("start") == "auto"]


def _definition(path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(files.peek(path)))
    except (ValueError, TypeError, RecursionError):
        return {}


def _put_back(aside: str, path: str) -> None:
    files.move(aside, path)
    for folder in (os.path.dirname(aside), SET_ASIDE, os.path.dirname(SET_ASIDE)):
        files.remove_if_empty(folder)


def _refuse_operator(process_name: str, label: str, key: str) -> None:
    for process in processes.running():
        if process.name == process_name:
            raise Refused(
                f"The GPU Operator's {label} runs here as {process}, and would undo this layout. Nothing was changed. "
                f"Set {key}.enabled=false in the Operator's values, or leave the layout to it."
            )
