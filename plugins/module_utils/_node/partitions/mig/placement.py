"""Plan where MIG instances go. The driver places each as it comes, so it fails on orders that a plan gets right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from ..model import Instance, Profile

Shape = tuple[str, tuple[int, ...]]
"""This is a profile's name, and the compute instances inside."""


def shape(instance: Instance) -> Shape:
    return instance.profile, instance.compute


def place(
    profiles: Sequence[Profile],
    wanted: Sequence[Shape],
    existing: Sequence[Instance] = (),
    pinned: Collection[Instance] = (),
) -> tuple[Instance, ...] | None:
    """Return a placement that keeps all of `pinned` and the most of `existing`, the earlier first, or None."""
    by_name = {profile.name: profile for profile in profiles}
    counts = Counter(name for name, _compute in wanted)
    if any(count > by_name[name].most for name, count in counts.items()):
        return None
    if sum(by_name[name].slices for name, _compute in wanted) > max(profile.slices for profile in profiles):
        return None
    loose = [each for each in existing if each not in pinned and shape(each) in wanted]
    for staying in ((*pinned, *more) for more in _largest_first(loose)):
        if Counter(map(shape, staying)) - Counter(wanted):
            continue
        rest = (Counter(wanted) - Counter(map(shape, staying))).elements()
        taken = sum(_slices(by_name[each.profile], each.start) for each in staying)
        made = _fill(by_name, sorted(rest, key=lambda each: (-by_name[each[0]].size, each)), taken)
        if made is not None:
            return tuple(sorted((*staying, *made), key=lambda each: each.start))
    return None


def _largest_first(instances: list[Instance]) -> Iterator[tuple[Instance, ...]]:
    for size in range(len(instances), -1, -1):
        yield from combinations(instances, size)


def _slices(profile: Profile, start: int) -> int:
    return ((1 << profile.size) - 1) << start


def _fill(by_name: dict[str, Profile], todo: list[Shape], taken: int) -> list[Instance] | None:
    if not todo:
        return []
    name, compute = todo[0]
    # The top end has a memory slice with no compute slice of its own, so filling it first wastes the least.
    for start in sorted(by_name[name].starts, reverse=True):
        slices = _slices(by_name[name], start)
        rest = None if slices & taken else _fill(by_name, todo[1:], taken | slices)
        if rest is not None:
            return [Instance(name, start, compute), *rest]
    return None
