"""Take nodes out of a cluster's set-up, whichever allocator they have, and with the last node remove the releases."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from ..._core.plan import Plan
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..device_plugin import guards, plugins, removal
from ..device_plugin.release import Release
from ..nodes import allocator, dra_drivers, hosts, labels_and_taints, slices
from ..nodes.allocator import DEVICE_PLUGIN, DRA, NEITHER
from ..nodes.dra_drivers import DraDriver
from . import assignment, chart, exclusion


def plan(params: dict[str, Any]) -> Plan:
    kubectl = Kubectl.of(params)
    nodes = objects.nodes_by_name(kubectl)
    matched, warnings = hosts.match([hosts.Host.of(entry) for entry in params["nodes"]], list(nodes.values()))
    running, drivers = plugins.find(kubectl), dra_drivers.find(kubectl)
    # A node that was labelled through manifests, or by feature discovery, has no annotation of ours.
    served = {node for plugin in running for node in plugin.pods}
    served.update(name for name, node in nodes.items() if allocator.of(node) != DEVICE_PLUGIN)
    shared = Plan()
    if not any(removal.is_annotated(node) or name in served for name, node in nodes.items() if name not in matched):
        ours = chart.find_release(kubectl, assignment.without_chart(params), drivers)
        for_plugin = assignment.without_chart(params) if _describes_dra(params, ours) else params
        shared = removal.plan_last(kubectl, for_plugin, running, [ours] if ours else [])
    own = {name: nodes[name] for name in matched}
    labelled = {name: node for name, node in own.items() if allocator.of(node) != DEVICE_PLUGIN}
    result = Plan(warnings=warnings)
    result.extend(
        labels_and_taints.plan(
            kubectl, [(node, labels_and_taints.NONE) for node in own.values()], allow_disruption=False
        )
    )
    # The driver is gone before its label, since an idle device plugin may come to a node that lacks the label.
    for node in labelled.values():
        result.extend(allocator.plan(kubectl, node, NEITHER))
    staying = _staying(labelled, drivers)
    result.extend(_plan_departure(kubectl, [name for name in labelled if name not in staying], drivers))
    result.extend(shared)
    for name, node in labelled.items():
        bare = allocator.labels_under(exclusion.labels_after(node, labels_and_taints.NONE), DEVICE_PLUGIN)
        if (
            name in staying
            and not shared.steps
            and any(exclusion.reached(each.spec, [(name, bare)]) for each in running)
        ):
            result.warnings.append(f"{name} keeps {allocator.LABEL}, which keeps the device plugin off its DRA driver.")
        else:
            result.extend(allocator.plan(kubectl, node, DEVICE_PLUGIN))
    if result.steps:
        guards.require_idle(kubectl, nodes if shared.steps else matched, removal.HARM, params["allow_disruption"])
        pods = [pod for plugin in running for node, pod in plugin.pods.items() if node in matched]
        result.add("wait for the device plugin to leave", partial(removal.await_gone, kubectl, pods))
    return result


def _describes_dra(params: dict[str, Any], ours: Release | None) -> bool:
    return bool(params["plugin"] == DRA or (ours and params["release"] == ours.name))


def _staying(nodes: dict[str, Object], drivers: Sequence[DraDriver]) -> set[str]:
    """Return the nodes that somebody else's driver does not leave, since it does not go by our labels."""
    after = {name: exclusion.labels_after(node, labels_and_taints.NONE) for name, node in nodes.items()}
    places = [(name, allocator.labels_under(labels, NEITHER)) for name, labels in after.items()]
    return {name for driver in drivers if driver.serves_gpus for name in exclusion.reached(driver.spec, places)}


def _plan_departure(kubectl: Kubectl, names: Collection[str], drivers: Sequence[DraDriver]) -> Plan:
    """Plan to wait for the driver's pods, and to delete their slices, which kubelet would do only later."""
    result = Plan()
    pods = [driver.pods[name] for name in names for driver in drivers if driver.serves_gpus and name in driver.pods]
    if pods:
        result.add("wait for the DRA driver to leave", partial(removal.await_gone, kubectl, pods, "The DRA driver"))
    published = assignment.published_nodes(kubectl) if names else set()
    if stale := [name for name in names if name in published]:
        kubectl.require("delete", "resourceslices.resource.k8s.io", None, "removing the DRA driver from a node")
    for name in stale:
        words = (
            "delete",
            "resourceslices.resource.k8s.io",
            f"--field-selector=spec.nodeName={name},spec.driver={slices.DRIVER}",
        )
        result.add(f"delete the ResourceSlices of {name}", partial(kubectl.run, *words))
    return result
