"""Claim a node for an upgrade or a repair. The claim is an annotation, so any controller can finish the work."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from ..._core.errors import Refused
from ..._core.names import OWNER
from ..client import stored
from ..client.kubectl import Kubectl, Object
from ..client.objects import annotation_of, dig, name_of, update_node
from ..nodes import resources


@dataclass(frozen=True)
class Run:
    """Each purpose has its own claim, so an upgrade keeps the cordon of a node that a repair has left out."""

    purpose: str
    turn: int | None

    @property
    def annotation(self) -> str:
        return f"{OWNER}/{self.purpose}"


@dataclass(frozen=True)
class Claim:
    turn: int
    ours: bool
    """This is true if the cordon is ours."""
    allocatable: dict[str, int]
    """The node offered these before the drain."""
    awaited: list[str] = field(default_factory=list)
    """These are the DaemonSets, as namespace/name, whose pods were ready until they were paused."""
    devices: dict[str, int] = field(default_factory=dict)
    """Its ResourceSlices had these before the drain, by DeviceClass. A release that knows no DRA passes over them."""


def read(node: Object, run: Run) -> Claim | None:
    def convert(found: Object) -> Claim:
        counts, devices = (
            {name: int(count) for name, count in each.items()}
            for each in (found["allocatable"], found.get("devices", {}))
        )
        return Claim(int(found["turn"]), found["ours"] is True, counts, [*map(str, found.get("awaited", []))], devices)

    text, what = annotation_of(node, run.annotation), f"The annotation {run.annotation} of the node {name_of(node)}"
    refusal = stored.unreadable(what, "remove it and uncordon the node")
    return None if text is None else stored.decode(text, convert, refusal)


def is_overtaken(node: Object, run: Run) -> bool:
    found = read(node, run)
    return found is not None and run.turn is not None and found.turn > run.turn


def held(node: Object, run: Run) -> Claim | None:
    """Return the claim. Raise Refused if a later run has it."""
    if is_overtaken(node, run):
        raise Refused(f"A later run of the {run.purpose} has taken the node {name_of(node)} over. Let that one finish.")
    return read(node, run)


def is_cordoned(node: Object) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def take(node: Object, run: Run, devices: dict[str, int]) -> Object:
    """Return the patch that cordons and claims the node. It is empty if both are done."""
    had = held(node, run)
    first = had or Claim(0, False, resources.of_node(node), devices=devices)
    # If somebody has lifted their own cordon meanwhile, the next one is ours.
    now = replace(first, turn=max(first.turn, run.turn or 0), ours=first.ours or not is_cordoned(node))
    return {} if now == had and is_cordoned(node) else {**_annotate(now, run), "spec": {"unschedulable": True}}


def note(node: Object, run: Run, awaited: list[str]) -> Object:
    """Return the patch that adds DaemonSets to wait for."""
    had = held(node, run)
    if had is None:
        raise Refused(f"The node {name_of(node)} is in service, so its pods are not paused. Drain it first.")
    now = replace(had, turn=max(had.turn, run.turn or 0), awaited=sorted({*had.awaited, *awaited}))
    return {} if now == had else _annotate(now, run)


def release(node: Object, run: Run) -> Object:
    """Return the patch that ends the claim, and lifts the cordon if it is ours."""
    had = read(node, run)
    if had is None or is_overtaken(node, run):
        return {}
    return {
        "metadata": {"annotations": {run.annotation: None}},
        **({"spec": {"unschedulable": None}} if had.ours else {}),
    }


def _annotate(claim: Claim, run: Run) -> Object:
    record = {"format": stored.FORMAT, **asdict(claim), "turn": str(claim.turn)}
    if not claim.devices:
        del record["devices"]
    return {"metadata": {"annotations": {run.annotation: json.dumps(record, sort_keys=True, separators=(",", ":"))}}}


def send(kubectl: Kubectl, node: Object, make_patch: Callable[[Object], Object], *flags: str) -> bool:
    """Patch the node only as it was read, or else read it again. Return whether there was anything to send."""

    def conditional(current: Object) -> Object:
        if patch := make_patch(current):
            patch["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"]
        return patch

    return update_node(kubectl, node, conditional, *flags)
