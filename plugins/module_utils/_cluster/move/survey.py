"""Tell which hosts have to move to the allocator that is asked for, and refuse a move that would strand work."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..._core import consent
from ..._core.errors import Refused
from ..client.kubectl import Kubectl, Object
from ..client.objects import nodes_by_name
from ..device_plugin import plugins
from ..nodes import allocator, hosts, slices
from ..nodes.hosts import Host, listing
from . import stranded, switch

NAMED = 20


def run(kubectl: Kubectl, params: Mapping[str, Any]) -> dict[str, Any]:
    target, nodes = params["allocator"], nodes_by_name(kubectl)
    if target == allocator.DEVICE_PLUGIN and all(allocator.of(node) == target for node in nodes.values()):
        # A refusal here stops all of this cluster's hosts, and a cluster without DRA has no move to check.
        return {"changed": False, "moves": {}, "names": []}
    matched, _warnings = hosts.match([Host.of(entry) for entry in params["nodes"]], list(nodes.values()))
    moving = _moving(kubectl, {name: nodes[name] for name in matched}, target)
    if moving:
        if not params["apply"]:
            raise Refused(
                f"{listing(moving)} would have to move to {switch.TITLES[target]}, which changes the cluster. "
                "Set nvidia_kubernetes_apply to true, or leave nvidia_kubernetes_plugin out."
            )
        kubectl.require("delete", slices.KIND, None, "taking a node from the DRA driver")
        switch.refuse_immovable(kubectl, moving, target)
        everyone = {*moving, *(name for name in params["beside"] if name in nodes)}
        _refuse_stranding(kubectl, nodes, everyone, target, params["allow_disruption"])
    origin = switch.other(target)
    return {"changed": False, "moves": {matched[name].name: origin for name in moving}, "names": moving}


def _moving(kubectl: Kubectl, nodes: Mapping[str, Object], target: str) -> list[str]:
    """Return the nodes that have the other allocator, or are halfway. One that never had any is for `site` to label."""
    differing = {name: allocator.of(node) for name, node in nodes.items() if allocator.of(node) != target}
    served = {name for plugin in plugins.find(kubectl) for name in plugin.pods} if differing else set()
    return [name for name, has in differing.items() if has != allocator.DEVICE_PLUGIN or name in served]


def _refuse_stranding(
    kubectl: Kubectl, nodes: Mapping[str, Object], moving: Collection[str], target: str, allowed: bool
) -> None:
    pods = [] if allowed else stranded.find(kubectl, nodes, moving, target)
    if workloads := listing(sorted(set(map(stranded.workload_of, pods))), NAMED):
        if target == allocator.DRA:
            harm = "ask for GPUs by a limit such as nvidia.com/gpu, and no node that keeps the device plugin has room"
            otherwise = "Move fewer nodes with --limit, and change these workloads to claims"
        else:
            harm = "have their GPUs by a claim, which the device plugin does not serve"
            otherwise = "Change them to limits such as nvidia.com/gpu, or to nodes that keep DRA"
        sentence = f"These workloads {harm}, so they would no longer be scheduled: {workloads}."
        consent.require_disruption(allowed, sentence, otherwise)
