"""The MIG planner against brute force."""

import itertools
import random
from collections import Counter

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.mig import placement
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.model import Instance
from harness.cards import A100_PROFILES, H100_PROFILES

GPUS = pytest.mark.parametrize("profiles", [A100_PROFILES, H100_PROFILES], ids=["A100", "H100"])


def every_state(profiles):
    """Each set of instances that the GPU can hold at once, found by adding one at a time in every possible way."""
    slots = [(profile, start) for profile in profiles for start in profile.starts]
    states, todo = {frozenset()}, [frozenset()]
    while todo:
        state = todo.pop()
        used = {start + offset for profile, start in state for offset in range(profile.size)}
        for profile, start in slots:
            bigger = state | {(profile, start)}
            free = used.isdisjoint(range(start, start + profile.size))
            allowed = sum(each is profile for each, _start in bigger) <= profile.most
            if free and allowed and sum(each.slices for each, _start in bigger) <= 7 and bigger not in states:
                states.add(bigger)
                todo.append(bigger)
    return {frozenset(Instance(each.name, start, (each.slices,)) for each, start in state) for state in states}


def by_layout(profiles):
    grouped = {}
    for state in every_state(profiles):
        grouped.setdefault(tuple(sorted(map(placement.shape, state))), set()).add(state)
    return grouped


@GPUS
def test_every_layout_is_placed_exactly_when_brute_force_can(profiles):
    possible, shuffler, outcomes = by_layout(profiles), random.Random(1), Counter()
    # Up to one more of each profile than the GPU allows.
    for counts in itertools.product(*(range(profile.most + 2) for profile in profiles)):
        wanted = [(each.name, (each.slices,)) for each, count in zip(profiles, counts) for _instance in range(count)]
        ways = possible.get(tuple(sorted(wanted)))
        placed = placement.place(profiles, wanted)
        outcomes[placed is not None] += 1
        if ways is None:
            assert placed is None, wanted
            continue
        assert frozenset(placed) in ways, wanted
        for _attempt in range(3):
            shuffler.shuffle(wanted)
            assert placement.place(profiles, wanted) == placed
    assert outcomes[True] == len(possible) > 100
    assert outcomes[False] > 10_000


@GPUS
def test_a_change_keeps_as_many_instances_as_brute_force_and_all_pinned_ones(profiles):
    possible, chooser, outcomes = by_layout(profiles), random.Random(2), Counter()
    states = sorted((sorted(state, key=lambda each: each.start) for state in every_state(profiles)), key=str)
    for wanted in sorted(possible):
        for existing in chooser.sample(states, 25):
            pinned = [each for each in existing if chooser.random() < 0.2]
            ways = [way for way in possible[wanted] if way >= set(pinned)]
            placed = placement.place(profiles, wanted, existing, pinned)
            outcomes[placed is not None] += 1
            if not ways:
                assert placed is None, (wanted, pinned)
                continue
            assert frozenset(placed) in ways
            assert len(set(placed) & set(existing)) == max(len(way & set(existing)) for way in ways)
    assert min(outcomes[True], outcomes[False]) > 500
