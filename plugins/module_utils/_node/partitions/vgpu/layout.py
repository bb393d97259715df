"""Work out the vGPUs of one GPU, and what they need beneath them. Nothing here touches the node."""

from __future__ import annotations

import itertools
import math
import re
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ...._core.errors import GpuError, Refused
from ...gpu import usage
from ..mig import layout as mig_layout
from ..mig import placement
from ..model import Card, Instance, Layout, Profile, Vgpu, VgpuType, short_name, tally

# Changing this would change the UUIDs that a reinstalled node gets.
NAMESPACE = uuid.UUID("6f0f6d2e-5c1b-4d53-9a57-0b1f6c7e9d34")
# vgpu-device-manager's configs may end a name with the attribute of the MIG instance beneath it.
INSTANCE_SUFFIX = re.compile(r"(meall|nome|me|gfx)$")

Counts = Mapping[VgpuType, int]


def decide(card: Card, names: Mapping[str, int], recorded: Layout) -> Layout:
    counts: Counter[VgpuType] = Counter()
    for name, count in names.items():
        counts[find_type(card, name)] += count
    backed = {kind.profile_id is not None for kind in counts}
    if len(backed) > 1:
        raise Refused(f"{card} cannot hold {_wish(counts)}: a GPU is either time-sliced or in MIG mode.")
    if card.total_functions and sum(counts.values()) > card.total_functions:
        raise Refused(
            f"{_wish(counts)} does not fit on {card}: each vGPU needs one of its {card.total_functions} functions."
        )
    beneath = Layout() if not counts else _time_sliced(card, counts) if backed == {False} else None
    vgpus = _identities(card, counts, recorded)
    beneath = beneath or _mig_backed(card, counts, vgpus, recorded)
    return replace(beneath, functions=bool(card.total_functions), vgpus=vgpus)


def find_type(card: Card, name: str) -> VgpuType:
    known = {key.lower(): kind for kind in card.types for key in (kind.name, f"nvidia-{kind.id}")}
    word = short_name(name.replace("_", " ")).lower()
    kind = known.get(word) or known.get(INSTANCE_SUFFIX.sub("", word))
    if kind is None:
        offer = ", ".join(each.name for each in card.types)
        raise Refused(
            f"{card} has no vGPU type {name}. "
            + (f"Its types are {offer}." if offer else "It offers none: the vGPU manager does not support it.")
        )
    return kind


def _wish(counts: Counts) -> str:
    return tally(kind.name for kind in Counter(counts).elements())


def _time_sliced(card: Card, counts: Counts) -> Layout:
    sizes = {kind.memory_mib for kind in counts}
    if len(sizes) > 1 and not card.can_mix_sizes:
        raise Refused(f"{_wish(counts)} does not fit on {card}, which holds vGPUs of only one size at a time.")
    for kind, count in counts.items():
        # In MIG mode a driver may say 0 of a time-sliced type.
        if (kind.most or not card.mig) and (count if len(sizes) > 1 else sum(counts.values())) > kind.most:
            raise Refused(f"{_wish(counts)} does not fit on {card}, which holds at most {kind.most} x {kind.name}.")
    whole = max(kind.memory_mib * max(kind.most, 1) for kind in card.types if kind.profile_id is None)
    needed = sum(kind.memory_mib * count for kind, count in counts.items())
    if needed > whole:
        raise Refused(f"{_wish(counts)} does not fit on {card}: it needs {needed} MiB of {whole}.")
    crowded = [kind for kind, count in counts.items() if 0 < kind.most_mixed < count]
    if crowded and len(sizes) > 1:
        raise Refused(
            f"{_wish(counts)} does not fit on {card}: among other sizes it holds at most "
            f"{crowded[0].most_mixed} x {crowded[0].name}."
        )
    # The mode changes only on an empty card, so it stays on while a vGPU can stay with it.
    stays_on = card.mixed_sizes and not crowded and any(card.vgpu_type(vgpu.type) in counts for vgpu in card.vgpus)
    return Layout(mig=False, instances=(), mixed_sizes=len(sizes) > 1 or stays_on)


def _identities(card: Card, counts: Counts, recorded: Layout) -> tuple[Vgpu, ...]:
    """Choose the UUIDs and functions, which VMs name. Existing ones come first, then recorded ones, then new ones."""
    lacking = Counter({kind.name: count for kind, count in counts.items()})
    chosen: list[Vgpu] = []
    live = sorted(card.vgpus, key=lambda vgpu: (not vgpu.holders, not any(map(vgpu.satisfies, recorded.vgpus or ()))))
    for vgpu in (*live, *(recorded.vgpus or ())):
        if lacking[vgpu.type] > 0 and _is_free(card, vgpu, chosen):
            chosen.append(vgpu)
            lacking[vgpu.type] -= 1
        elif vgpu.holders:
            raise Refused(
                f"The layout leaves no place for vGPU {vgpu} of {card}, which {usage.listing(vgpu.holders)} holds. "
                "Nothing was changed. Stop or migrate that VM first."
            )
    taken = {vgpu.function for vgpu in chosen}
    free = (number for number in range(card.total_functions) if number not in taken)
    for kind in sorted(counts, key=lambda kind: (-kind.memory_mib, kind.name)):
        chosen += [Vgpu(kind.name, next(free, None), None) for _each in range(lacking[kind.name])]
    for position, vgpu in enumerate(chosen):
        chosen[position] = replace(vgpu, uuid=vgpu.uuid or _uuid(card, vgpu, chosen, recorded))
    return tuple(sorted(chosen, key=lambda vgpu: (vgpu.function or 0, vgpu.uuid)))


def _is_free(card: Card, vgpu: Vgpu, chosen: list[Vgpu]) -> bool:
    if vgpu.uuid and any(each.uuid == vgpu.uuid for each in chosen):
        return False
    if vgpu.function is None:
        return not card.total_functions
    return vgpu.function < card.total_functions and all(each.function != vgpu.function for each in chosen)


def _uuid(card: Card, vgpu: Vgpu, chosen: list[Vgpu], recorded: Layout) -> str:
    """Choose a UUID. Under vendor VFIO it is only on record, for the day that the host changes to mdev."""
    known = (each.uuid for each in recorded.vgpus or () if each.function is not None and vgpu.satisfies(each))
    derived = (str(uuid.uuid5(NAMESPACE, f"{card.address}/{vgpu.type}/{number}")) for number in itertools.count())
    taken = {each.uuid for each in (*chosen, *card.vgpus)}
    return next(each for each in itertools.chain(known, derived) if each and each not in taken)


def _mig_backed(card: Card, counts: Counts, vgpus: tuple[Vgpu, ...], recorded: Layout) -> Layout:
    if not card.profiles:
        _refuse_the_absurd(card, counts)
        raise mig_layout.ProfilesHiddenError(f"{card} tells no MIG profiles.")
    held = {instance_id for vgpu in vgpus if vgpu.holders for instance_id in vgpu.backing}
    useful = {instance_id for vgpu in vgpus for instance_id in vgpu.backing}
    pinned = [each for each in card.instances if each.pids or each.id in held]
    existing = sorted(card.instances or mig_layout.remembered(card, recorded), key=lambda each: each.id not in useful)
    needed = _instances(card, counts) | Counter(map(placement.shape, pinned))
    kinds = (card.vgpu_type(vgpu.type) for vgpu in card.vgpus)
    before = _instances(card, Counter(kind for kind in kinds if kind and kind.profile_id is not None))
    # Instances that back no vGPU are somebody's choice, and stay where there is room.
    spare = Counter(map(placement.shape, existing)) - (needed | before)
    placed: tuple[Instance, ...] | None = placement.place(
        card.profiles, [*(needed + spare).elements()], existing, pinned
    )
    if placed is None or any(each not in existing for each in placed if placement.shape(each) in spare):
        try:
            placed = mig_layout.place(card, [*needed.elements()], existing, pinned)
        except GpuError as error:
            raise Refused(f"{_wish(counts)} needs MIG instances, and: {error}") from error
    return Layout(mig=True, instances=placed, mixed_sizes=False)


def _refuse_the_absurd(card: Card, counts: Counts) -> None:
    """Raise Refused for what the types alone rule out. A name such as A100-3-20C has the slices of its instance."""
    slices = 0
    for kind, count in counts.items():
        if 0 < kind.most < count:
            raise Refused(f"{_wish(counts)} does not fit on {card}, which holds at most {kind.most} x {kind.name}.")
        named = re.search(r"-(\d)-\d+[A-Z]+$", kind.name)
        slices += math.ceil(count / kind.per_instance) * (int(named[1]) if named else 1)
    if slices > mig_layout.MOST_SLICES:
        raise Refused(
            f"{_wish(counts)} does not fit on {card}: it needs {slices} compute slices, "
            f"and no GPU has over {mig_layout.MOST_SLICES}."
        )


def _instances(card: Card, counts: Counts) -> Counter[placement.Shape]:
    needed: Counter[placement.Shape] = Counter()
    for kind, count in counts.items():
        profile = _profile(card, kind)
        needed[profile.name, (profile.slices,)] += math.ceil(count / kind.per_instance)
    return needed


def _profile(card: Card, kind: VgpuType) -> Profile:
    for profile in card.profiles:
        if profile.id == kind.profile_id:
            return profile
    raise Refused(f"{kind.name} needs MIG profile {kind.profile_id}, which {card} does not offer.")
