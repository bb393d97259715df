"""Shorten a list of steps to what a person wants to know of it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

# These steps are the means of the others, and disturb nobody. A CDI spec is a result in itself.
ROUTINE = re.compile(
    r"(write|make|link|remove) /(?!.*/cdi/[^./][^/]*$)|(record|release|enable|disable|forget|check|purge|let|unpin) "
    r"|(delete|put|withdraw|read) (the|what) |start (gpu-node|the monitors)|load the nvidia_|finish the removal"
    r"|remove the (spec|packages) that|label the node "
)
OF_A_GPU = re.compile(r"([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): (.*)")
# An instance's place, a vGPU's UUID, or a long list of packages.
DETAIL = re.compile(r" at slice \d+| on function \d+| [0-9a-f-]{36}\b| \([^()]{60,}\)")
SHORT = 90
# This keeps the place of the steps on single GPUs.
ALL_GPUS = "GPUs"


def listed(steps: Sequence[str], whole: bool = False) -> str:
    """Return steps as one clause. Unless `whole`, many routine steps are only counted, and alike GPUs are joined."""
    if whole or len("; ".join(steps)) <= SHORT:
        return "; ".join(steps)
    by_gpu: dict[str, list[str]] = defaultdict(list)
    others: list[str] = []
    for step in (DETAIL.sub("", each) for each in steps):
        if match := OF_A_GPU.fullmatch(step):
            by_gpu[match[1]] += [] if ROUTINE.match(match[2]) else [match[2]]
        others.append(ALL_GPUS if match else step)
    others = list(dict.fromkeys(others))
    shown = [step for step in others if not ROUTINE.match(step)] or others[:2]
    left_out = len(others) - len(shown)
    clauses = others if left_out < 2 else [*shown, f"and {left_out} smaller steps"]
    return "; ".join(part for each in clauses for part in (_of_gpus(by_gpu) if each == ALL_GPUS else [each]))


def _of_gpus(by_gpu: dict[str, list[str]]) -> list[str]:
    alike = defaultdict(list)
    for address, steps in by_gpu.items():
        counted = (step if count == 1 else f"{step} ({count} times)" for step, count in Counter(steps).items())
        alike[", ".join(counted)].append(address)
    return [
        f"on {' and '.join(addresses) if len(addresses) < 3 else f'{len(addresses)} GPUs'}, {text}"
        for text, addresses in alike.items()
        if text
    ]
