"""Labels and taints on a node. An annotation records which are ours, so that no other is ever removed."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._core.errors import GpuError
from ..._core.plan import Plan, text_diff
from ..client import objects
from ..client.kubectl import OWNER, ConflictError, Kubectl, Object
from ..client.objects import dig, name_of

ANNOTATION = f"{OWNER}/node"
FORMAT = 1
DISCOVERED = "nfd.node.kubernetes.io/feature-labels"
EFFECTS = {effect.lower(): effect for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")}
ATTEMPTS = 5


@dataclass(frozen=True)
class Marks:
    labels: dict[str, str]
    taints: list[Object]
    support: dict[str, Any]
    """Kept for the runs that do not include this node."""
    derived: frozenset[str] = frozenset()
    """The labels that the user did not name. They give way to a value that somebody else has set."""
    discover: bool = True
    """Whether the labels that describe the GPUs are wanted."""


NONE = Marks({}, [], {})
"""What is left of ours on a node after an uninstall."""


def parse_taint(given: Any) -> Object:
    """From `key=value:Effect`, or from a dictionary with those three."""
    if isinstance(given, dict) and set(given) <= {"key", "value", "effect"}:
        value = given.get("value", "")
        key, value, effect = (
            given.get("key", ""),
            str(value).lower() if isinstance(value, bool) else value,
            given.get("effect"),
        )
    elif isinstance(given, str) and (parts := re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(\w+)", given.strip())):
        key, value, effect = parts.groups()
    else:
        key = value = effect = None
    if str(effect).lower() not in EFFECTS:
        raise GpuError(f"{given!r} is not a taint such as nvidia.com/gpu=present:NoSchedule.")
    value = "" if value is None else str(value)
    objects.check_pair(str(key), value, "taint")
    return {"key": str(key), **({"value": value} if value else {}), "effect": EFFECTS[str(effect).lower()]}


def taint_text(taint: Object) -> str:
    return f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"


def _slot(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"


def record(node: Object) -> dict[str, Any]:
    text = dig(node, "metadata", "annotations", ANNOTATION)
    try:
        found = json.loads(text) if text else {"format": FORMAT}
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise GpuError(
            f"The annotation {ANNOTATION} of the node {name_of(node)} is not of format {FORMAT}. "
            "Use the release of gpunode.provision that wrote it, or remove it."
        )
    return {"labels": [], "taints": [], "tolerate": [], "support": None, **found}


def annotation(kept: dict[str, Any]) -> dict[str, str]:
    return {ANNOTATION: json.dumps(kept, sort_keys=True, separators=(",", ":"))}


def discovered(node: Object) -> list[str]:
    return str(dig(node, "metadata", "annotations", DISCOVERED, default="")).split(",")


def contested(node: Object, wanted: Marks) -> list[str]:
    labels, ours = objects.labels_of(node), record(node)["labels"]
    theirs = discovered(node)
    differing = (key for key in sorted(wanted.derived) if labels.get(key, wanted.labels[key]) != wanted.labels[key])
    return [key for key in differing if key not in ours and key not in theirs]


def takes_away(node: Object, wanted: Marks, key: str, value: str) -> bool:
    return objects.labels_of(node).get(key) == value and key in objects.labels_of(patch(node, wanted))


def patch(node: Object, wanted: Marks) -> Object:
    """The merge patch that gives a node these marks; empty if it has them."""
    had, labels = record(node), objects.labels_of(node)
    found = discovered(node)
    theirs = {*found, *contested(node, wanted)}
    ours = {key: value for key, value in wanted.labels.items() if key not in theirs}
    relabel: dict[str, str | None] = {key: value for key, value in ours.items() if labels.get(key) != value}
    relabel.update({key: None for key in had["labels"] if key in labels and key not in {*ours, *found}})

    taints = dig(node, "spec", "taints", default=[])
    present, slots = set(map(taint_text, taints)), set(map(_slot, wanted.taints))
    added = [taint for taint in wanted.taints if taint_text(taint) not in present]
    dropped = {*map(_slot, added), *(set(had["taints"]) - slots)}
    new_taints = [taint for taint in taints if _slot(taint) not in dropped] + added

    # What the node had already is somebody else's, and stays when it is no longer asked for.
    now = {
        "format": FORMAT,
        "labels": sorted(key for key in ours if key in had["labels"] or key in relabel),
        "named": sorted(set(wanted.labels) - wanted.derived),
        "discover": wanted.discover,
        "taints": sorted({*map(_slot, added), *(set(had["taints"]) & slots)}),
        "tolerate": sorted({taint["key"] for taint in wanted.taints}),
        "support": wanted.support,
    }
    metadata: Object = {"labels": relabel} if relabel else {}
    if wanted is NONE:
        metadata.update({"annotations": {ANNOTATION: None}} if dig(node, "metadata", "annotations", ANNOTATION) else {})
    elif now != had:
        metadata["annotations"] = annotation(now)
    if new_taints != taints:
        # A patch replaces the whole list, so it must fail if the list has changed since it was read.
        metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
        return {"metadata": metadata, "spec": {"taints": new_taints}}
    return {"metadata": metadata} if metadata else {}


def plan(kubectl: Kubectl, wanted: Sequence[tuple[Object, Marks]], allow_disruption: bool) -> Plan:
    result = Plan()
    for node, marks in wanted:
        change, name = patch(node, marks), name_of(node)
        if kept := contested(node, marks):
            result.warnings.append(
                f"{name} keeps somebody else's value of {', '.join(kept)}. nvidia_kubernetes_labels would replace it."
            )
        if not change:
            continue
        before, after = _describe(node, {}), _describe(node, change)
        evicting = [line for line in after if line.endswith(":NoExecute") and line not in before]
        if evicting and not allow_disruption:
            raise GpuError(
                f"The {evicting[0]} would evict the pods on {name}. Drain the node, and set gpu_allow_disruption."
            )
        if not result.steps:
            _send(kubectl, node, marks, "--dry-run=server")
        result.add(f"label the node {name}", partial(_send, kubectl, node, marks), diff(node, change))
    return result


def diff(node: Object, change: Object) -> dict[str, str]:
    before, after = ("".join(f"{line}\n" for line in _describe(node, each)) for each in ({}, change))
    return text_diff(f"node/{name_of(node)}", before, after)


def _describe(node: Object, change: Object) -> list[str]:
    labels = {**objects.labels_of(node), **objects.labels_of(change)}
    taints = dig(change, "spec", "taints", default=dig(node, "spec", "taints", default=[]))
    lines = [f"label {key}={value}" for key, value in labels.items() if value is not None]
    return sorted(lines + [f"taint {taint_text(taint)}" for taint in taints])


def _send(kubectl: Kubectl, node: Object, marks: Marks, *flags: str) -> None:
    name = name_of(node)
    for _attempt in range(ATTEMPTS):
        try:
            objects.patch_node(kubectl, name, patch(node, marks), *flags)
            return
        except ConflictError:
            node = kubectl.get("node", name) or node
    raise GpuError(f"The node {name} changed {ATTEMPTS} times while its taints were being set. Run again.")
