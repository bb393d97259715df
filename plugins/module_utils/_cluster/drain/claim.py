"""An upgrade's claim on a node. It is an annotation, so that any controller can finish what another began."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from ..._core.errors import GpuError
from ..client.kubectl import OWNER, ConflictError, Kubectl, Object
from ..client.objects import dig, name_of, patch_node
from ..nodes import resources

ANNOTATION = f"{OWNER}/upgrade"
FORMAT = 1
ATTEMPTS = 5


@dataclass(frozen=True)
class Claim:
    turn: int
    ours: bool
    """Whether the cordon is."""
    allocatable: dict[str, int]
    """Before the drain."""
    awaited: list[str] = field(default_factory=list)
    """The DaemonSets, as namespace/name, whose pods were ready until they were paused."""


def read(node: Object) -> Claim | None:
    text = dig(node, "metadata", "annotations", ANNOTATION)
    if text is None:
        return None
    try:
        found = json.loads(text)
        if found["format"] == FORMAT:
            counts = {name: int(count) for name, count in found["allocatable"].items()}
            return Claim(int(found["turn"]), found["ours"] is True, counts, [*map(str, found.get("awaited", []))])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise GpuError(
        f"The annotation {ANNOTATION} of the node {name_of(node)} is not of format {FORMAT}. "
        "Use the release of gpunode.provision that wrote it, or remove it and uncordon the node."
    )


def is_overtaken(node: Object, turn: int | None) -> bool:
    found = read(node)
    return found is not None and turn is not None and found.turn > turn


def held(node: Object, turn: int | None) -> Claim | None:
    """The claim, unless a later run has it."""
    if is_overtaken(node, turn):
        raise GpuError(f"A later run of the upgrade has taken the node {name_of(node)} over. Let that one finish.")
    return read(node)


def is_cordoned(node: Object) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def take(node: Object, turn: int | None) -> Object:
    """The patch that cordons and claims the node; empty if both are done."""
    had = held(node, turn)
    first = had or Claim(0, False, resources.of_node(node))
    # If somebody has lifted their own cordon meanwhile, the next one is ours.
    now = replace(first, turn=max(first.turn, turn or 0), ours=first.ours or not is_cordoned(node))
    return {} if now == had and is_cordoned(node) else {**_annotate(now), "spec": {"unschedulable": True}}


def note(node: Object, turn: int | None, awaited: list[str]) -> Object:
    """The patch that adds DaemonSets to wait for."""
    had = held(node, turn)
    if had is None:
        raise GpuError(f"The node {name_of(node)} is in service, so its pods are not paused. Drain it first.")
    now = replace(had, turn=max(had.turn, turn or 0), awaited=sorted({*had.awaited, *awaited}))
    return {} if now == had else _annotate(now)


def release(node: Object, turn: int | None) -> Object:
    """The patch that ends the claim, and lifts the cordon if it is ours."""
    had = read(node)
    if had is None or is_overtaken(node, turn):
        return {}
    return {"metadata": {"annotations": {ANNOTATION: None}}, **({"spec": {"unschedulable": None}} if had.ours else {})}


def _annotate(claim: Claim) -> Object:
    kept = {"format": FORMAT, **asdict(claim), "turn": str(claim.turn)}
    return {"metadata": {"annotations": {ANNOTATION: json.dumps(kept, sort_keys=True, separators=(",", ":"))}}}


def send(kubectl: Kubectl, node: Object, make_patch: Callable[[Object], Object], *flags: str) -> bool:
    """Patch the node as it was read, or else read it again. Gives whether there was anything to send."""
    name = name_of(node)
    for _attempt in range(ATTEMPTS):
        patch = make_patch(node)
        if not patch:
            return False
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
        try:
            patch_node(kubectl, name, patch, *flags)
            return True
        except ConflictError:
            node = kubectl.get("node", name) or node
    raise GpuError(f"The node {name} changed {ATTEMPTS} times while it was being patched. Run again.")
