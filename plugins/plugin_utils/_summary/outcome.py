"""What a summary says of one node. Nodes with equal outcomes are shown together."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._report import fleet

FAILED, UNREACHABLE, NOT_REACHED, NOT_PLANNED = "failed", "unreachable", "not reached", "not planned"
# A host with one of these verdicts fails the run.
FAILING = (FAILED, UNREACHABLE, NOT_REACHED, NOT_PLANNED)
WOULD_CHANGE = "would change"
# These steps are the means of the others, and disturb nobody.
ROUTINE = re.compile(
    r"(write|make|link|remove) /|(record|hold|release|enable|disable) |start gpu-node|load the nvidia_"
)
SHORT = 90


@dataclass(frozen=True)
class Outcome:
    verdict: str
    has: tuple[tuple[str, str], ...] = ()
    """Each of the node's parts has its label and its description."""
    changes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each layer that changed has its steps. Under the verdict WOULD_CHANGE they have not been taken."""
    pending: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    verified: str = ""
    cause: str = ""
    tells_changes: bool = False
    """Whether the playbook is one that changes nodes, so that having changed nothing is news."""


def parts(node: Mapping[str, Any] | None) -> tuple[tuple[str, str], ...]:
    """Return the parts of a node that _gpu_overview has described."""
    if not node:
        return ()
    gpus, partitions = (fleet.counted(Counter(node[key])) for key in ("gpus", "partitions"))
    return _labelled(gpus, partitions, node["driver"], node["toolkit"], ", ".join(node["runtimes"]))


def of_diagnosis(node: fleet.Node) -> Outcome:
    """Return the outcome of a node that the doctor has examined."""
    if node.unreachable:
        return Outcome(node.status, cause=node.unreachable)
    runtimes = (node.entry["diagnosis"].get("gpu") or {}).get("runtimes", {}).values()
    named = ", ".join(f"{each['name']} {each['version'] or ''}".strip() for each in runtimes)
    has = _labelled(node.models, node.partitions, node.versions["driver"], node.versions["toolkit"], named)
    return Outcome(node.status, has, cause=node.headline)


def listed(steps: Sequence[str], whole: bool = False) -> str:
    """Return steps as one clause. Unless `whole`, routine steps are only counted where there are many."""
    steps = list(dict.fromkeys(steps))
    shown = [step for step in steps if not ROUTINE.match(step)] or steps[:2]
    if whole or len("; ".join(steps)) <= SHORT or len(steps) - len(shown) < 2:
        return "; ".join(steps)
    return "; ".join([*shown, f"and {len(steps) - len(shown)} smaller steps"])


def _labelled(gpus: str, partitions: str, driver: str, toolkit: str, runtimes: str) -> tuple[tuple[str, str], ...]:
    gpus = f"{gpus}, as {partitions}" if partitions else gpus
    told = {"GPUs": gpus, "Driver": driver, "Toolkit": toolkit, "Runtimes": runtimes}
    return tuple((label, text or "none") for label, text in told.items())
