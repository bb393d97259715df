"""Tell who hands out each node's GPUs now, and who is to after a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._core.errors import Refused
from ..client import placement
from ..client.kubectl import ForbiddenError, Kubectl
from ..client.objects import labels_of
from ..device_plugin import plugins
from ..device_plugin.provision import Observed
from ..nodes import allocator, labels, resources, slices
from ..nodes.allocator import DEVICE_PLUGIN, DRA
from ..nodes.hosts import listing
from ..nodes.labels_and_taints import record_of

# These describe one chart, so a run gives them to either the device plugin or the DRA driver.
CHART_SETTINGS = ("plugin", "chart", "chart_version", "release", "namespace", "helm_values", "take_over")


@dataclass(frozen=True)
class Assignment:
    present: dict[str, str]
    """This is the allocator of each node of the cluster that has one."""
    wanted: dict[str, str]
    """This is the allocator of each node of the run."""
    described: str
    """This is the allocator whose chart the run's settings describe."""
    published: set[str]
    """These nodes have ResourceSlices of GPUs."""

    def nodes_for(self, which: str) -> list[str]:
        return [name for name, each in self.wanted.items() if each == which]

    @property
    def on_dra(self) -> frozenset[str]:
        """Return the cluster's nodes that a device plugin has to keep off."""
        return frozenset(name for name, each in {**self.present, **self.wanted}.items() if each != DEVICE_PLUGIN)

    @property
    def changing(self) -> list[str]:
        return [name for name, each in self.wanted.items() if self.present.get(name, each) != each]

    def settings(self, asked: Mapping[str, Any], which: str) -> dict[str, Any]:
        if which == self.described:
            return dict(asked)
        return {**without_chart(asked), "sharing": None, "mig_strategy": "auto"}

    def warnings(self, asked: Mapping[str, Any]) -> list[str]:
        """Return a warning if settings of the device plugin have no effect on some of the run's nodes."""
        given = [] if self.nodes_for(DEVICE_PLUGIN) else [key for key in CHART_SETTINGS if asked[key]]
        given += [key for key in ("sharing", "mig_strategy") if asked[key] not in (None, "none", "auto", "mixed")]
        if self.described == DRA or not (given and self.nodes_for(DRA)):
            return []
        names = ", ".join(f"nvidia_kubernetes_{key.removeprefix('helm_')}" for key in given)
        return [
            f"While nvidia_kubernetes_plugin is unset, these are for the device plugin, and have no effect on "
            f"{listing(self.nodes_for(DRA))}, under DRA: {names}."
        ]


def without_chart(asked: Mapping[str, Any]) -> dict[str, Any]:
    return {**asked, **dict.fromkeys(CHART_SETTINGS)}


def decide(kubectl: Kubectl, asked: Mapping[str, Any], seen: Observed) -> Assignment:
    """Return the assignment. Raise Refused if it takes a node from a working allocator outside a move."""
    published = published_nodes(kubectl) if asked["apply"] else set()
    present = {name: each for name in seen.nodes if (each := _present(name, seen, published))}
    if asked["plugin"]:
        target = DRA if asked["plugin"] == DRA else DEVICE_PLUGIN
        found = Assignment(present, dict.fromkeys(seen.matched, target), target, published)
    else:
        usual = DRA if set(present.values()) == {DRA} else DEVICE_PLUGIN
        # An inventory that was written for the device plugin must not come to configure the driver after a move.
        described = DEVICE_PLUGIN if seen.candidates else usual
        found = Assignment(present, {name: present.get(name, usual) for name in seen.matched}, described, published)
    if not asked["moving"]:
        _refuse_moves(kubectl, found, seen)
    return found


def published_nodes(kubectl: Kubectl) -> set[str]:
    """Return the nodes with slices of GPUs. For a user who may not list those, the DaemonSets have to tell."""
    try:
        return {each["spec"].get("nodeName", "") for each in slices.of_driver(kubectl)}
    except ForbiddenError:
        return set()


def _present(name: str, seen: Observed, published: set[str]) -> str | None:
    node = seen.nodes[name]
    if allocator.of(node) != DEVICE_PLUGIN:
        return allocator.of(node)
    if resources.of_node(node):
        return DEVICE_PLUGIN
    if labels.is_for_machines(node):
        return None
    # Slices outlive their driver for a while, so they do not outweigh a plugin that has come since.
    if _has_driver(name, seen) or (name in published and not plugins.on(seen.found, [name])):
        return DRA
    return DEVICE_PLUGIN if record_of(node)["support"] else None


def _has_driver(name: str, seen: Observed) -> bool:
    """Return whether a DRA driver is on the node, or would come to it with the labels of this run."""
    coming = {**labels_of(seen.nodes[name]), labels.PRESENT: "true"}
    return any(
        name in driver.pods or (name in seen.matched and placement.admits(driver.spec, name, coming))
        for driver in seen.gpu_drivers
    )


def _refuse_moves(kubectl: Kubectl, found: Assignment, seen: Observed) -> None:
    if between := [name for name in found.wanted if found.present.get(name, DRA) not in (DRA, DEVICE_PLUGIN)]:
        raise Refused(
            f"{listing(between)} has {allocator.LABEL}={found.present[between[0]]}, as in the middle of a move between "
            "the device plugin and DRA. Run the playbook upgrade again, which finishes the move or takes it back."
        )
    busy = {pod["spec"]["nodeName"] for pod in resources.holders(kubectl)} if found.changing else set()

    def works(name: str) -> bool:
        if found.present[name] == DRA:
            return name in found.published or _has_driver(name, seen)
        return bool(resources.of_node(seen.nodes[name]) or plugins.on(seen.found, [name]))

    if moved := [name for name in found.changing if name in busy or works(name)]:
        has, target = ("a device plugin", DRA) if found.described == DRA else ("a DRA driver", "nvidia")
        advice = (
            f"Run the playbook upgrade with nvidia_kubernetes_plugin={target}, which drains and moves one node at a "
            "time, or leave that variable unset to keep what each node has."
        )
        # A move goes by the label, which a node under somebody else's driver may lack.
        if any(found.present[name] != allocator.of(seen.nodes[name]) for name in moved):
            advice = (
                "Leave nvidia_kubernetes_plugin unset, which keeps that driver and labels its nodes. The playbook "
                "upgrade can move them after that."
            )
        raise Refused(f"On {listing(moved)} the GPUs are handed out by {has}, and site moves no working node. {advice}")
