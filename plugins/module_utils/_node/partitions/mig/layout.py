"""Work out the MIG layout of one GPU from profile names and counts. Nothing here touches the node."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from ...._core.errors import Refused
from ...gpu import usage
from ..model import Card, Instance, Layout, tally
from . import placement
from .placement import Shape

NAME = re.compile(r"(?:mig[ -])?(?:(\d{1,2})c\.)?((\d{1,2})g\.\d+gb(?:[+-][a-z.,+-]+)?)")
MOST_SLICES = 7


class ProfilesHiddenError(Refused):
    """The driver tells a GPU's profiles only once MIG mode is on."""


def decide(card: Card, counts: Mapping[str, int], enabled: bool, recorded: Layout) -> Layout:
    if not enabled:
        return Layout(mig=False, instances=()) if card.mig is not None else Layout()
    if card.mig is None:
        raise Refused(f"{card} does not support MIG.")
    if not card.profiles:
        refuse_the_absurd(counts)
        if counts:
            raise ProfilesHiddenError(f"{card} tells no MIG profiles.")
        return Layout(mig=True, instances=())
    for name in counts:
        match = NAME.fullmatch(name.lower())
        if not match or not card.profile(match[2]):
            raise Refused(f"{card} has no MIG profile {name}. {_offer(card)}")
    backing = {instance_id for vgpu in card.vgpus for instance_id in vgpu.backing}
    pinned = [each for each in card.instances if each.pids or each.id in backing]
    return Layout(
        mig=True, instances=place(card, _shapes(counts), card.instances or remembered(card, recorded), pinned)
    )


def refuse_the_absurd(counts: Mapping[str, int]) -> None:
    """Raise Refused for what no GPU could do."""
    for name in counts:
        if not NAME.fullmatch(name.lower()):
            raise Refused(f"{name} is not the name of a MIG profile, such as 3g.20gb, 1g.5gb+me or 1c.3g.20gb.")
    slices = sum(int(profile.partition("g")[0]) for profile, _compute in _shapes(counts))
    if slices > MOST_SLICES:
        wish = ", ".join(f"{count} x {name}" for name, count in counts.items())
        raise Refused(f"{wish} does not fit: it needs {slices} compute slices, and no GPU has over {MOST_SLICES}.")


def remembered(card: Card, recorded: Layout) -> list[Instance]:
    """Return the recorded instances that this GPU can have. Their places decide the UUIDs of their MIG devices."""
    profiles = ((each, card.profile(each.profile)) for each in recorded.instances or ())
    return [each for each, profile in profiles if profile and each.start in profile.starts]


def place(
    card: Card, wanted: Sequence[Shape], existing: Sequence[Instance], pinned: Collection[Instance]
) -> tuple[Instance, ...]:
    """Return a placement, or raise Refused. `pinned` are in use, and stay where they are."""
    placed = placement.place(card.profiles, wanted, existing, pinned)
    if placed is not None:
        return placed
    wish = tally(profile for profile, _compute in wanted) or "an empty layout"
    if placement.place(card.profiles, wanted) is None:
        raise Refused(f"{wish} does not fit on {card}. {_offer(card)}")
    held = "; ".join(f"{each} by {usage.listing(_users(card, each))}" for each in pinned)
    raise Refused(
        f"{card} cannot get {wish} without removing or moving an instance that is in use: {held}. Nothing was changed. "
        "Stop that work first; a vGPU goes with nvidia_vgpu_layout."
    )


def _users(card: Card, instance: Instance) -> list[object]:
    vgpus = [vgpu for vgpu in card.vgpus if instance.id in vgpu.backing]
    return [*usage.by_pid(instance.pids), *(each for vgpu in vgpus for each in vgpu.holders or [f"vGPU {vgpu}"])]


def _shapes(counts: Mapping[str, int]) -> list[Shape]:
    """Return the GPU instances for these names. Compute instances, such as 1c.3g.20gb, share as few as they can."""
    devices = []
    for name, count in counts.items():
        match = NAME.fullmatch(name.lower())
        if match is None or not 0 < int(match[1] or match[3]) <= int(match[3]):
            raise Refused(f"{name} asks for a compute instance that its GPU instance cannot hold.")
        devices += [(int(match[1] or match[3]), match[2], int(match[3]))] * count
    filled: list[tuple[str, list[int]]] = []
    for slices, profile, whole in sorted(devices, reverse=True):
        room = next((inside for name, inside in filled if name == profile and sum(inside) + slices <= whole), None)
        if room is None:
            filled.append((profile, [slices]))
        else:
            room.append(slices)
    return [(profile, tuple(inside)) for profile, inside in filled]


def _offer(card: Card) -> str:
    profiles = sorted(card.profiles, key=lambda profile: (profile.slices, profile.size, profile.name))
    memory = max(profile.size for profile in profiles)
    rows = (f"{each.name} (at most {each.most}, {each.size}/{memory} of its memory each)" for each in profiles)
    return f"Its profiles are {', '.join(rows)}."
