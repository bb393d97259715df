"""Take nodes out of a cluster's set-up, whichever allocator they have, and with the last node remove the releases."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from ..._core import consent
from ..._core.plan import Plan
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..device_plugin import guards, plugins, previous_run, removal
from ..device_plugin.charts import CHARTS
from ..device_plugin.plugins import Plugin
from ..device_plugin.release import Release
from ..nodes import allocator, dra_drivers, hosts, labels_and_taints, resource_claims, slices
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
    shared, remaining = Plan(), running
    if not any(removal.is_annotated(node) or name in served for name, node in nodes.items() if name not in matched):
        shared, remaining = _plan_last(kubectl, params, running, drivers)
    own = [(nodes[name], labels_and_taints.NONE) for name in matched]
    labelled = {name: nodes[name] for name in matched if allocator.of(nodes[name]) != DEVICE_PLUGIN}
    # Somebody else's driver need not go by our labels.
    staying = _reached([each for each in drivers if each.serves_gpus], labelled, NEITHER)
    leaving = {name: node for name, node in labelled.items() if name not in staying}
    kept = staying & _reached(remaining, labelled, DEVICE_PLUGIN)
    result = Plan(warnings=warnings)
    result.extend(labels_and_taints.plan(kubectl, own, allow_disruption=False))
    result.extend(_plan_departure(kubectl, leaving, drivers, params["allow_disruption"]))
    result.extend(shared)
    # The label goes last, since an idle device plugin may come to a node that lacks it.
    for name, node in labelled.items():
        if name in kept:
            result.warnings.append(f"{name} keeps {allocator.LABEL}, which keeps a device plugin off its DRA driver.")
        else:
            result.extend(allocator.plan(kubectl, node, DEVICE_PLUGIN))
    if result.steps:
        guards.require_idle(kubectl, nodes if shared.steps else matched, removal.HARM, params["allow_disruption"])
        pods = [pod for plugin in running for node, pod in plugin.pods.items() if node in matched]
        result.add("wait for the device plugin to leave", partial(removal.await_gone, kubectl, pods))
    return result


def _plan_last(
    kubectl: Kubectl, params: dict[str, Any], running: list[Plugin], drivers: Sequence[DraDriver]
) -> tuple[Plan, list[Plugin]]:
    """Plan to remove both of our releases, whichever the settings name. Also return the plugins that remain."""
    driver = chart.find_release(kubectl, assignment.without_chart(params), drivers) if drivers else None
    if params["plugin"] == DRA or (driver and params["release"] == driver.name):
        params = assignment.without_chart(params)
    ours = previous_run.find_release(kubectl, params, [each for each in running if not each.selects_pools])
    plugin = ours or Release.of(kubectl, CHARTS[params["plugin"] or "nvidia"], params)
    remaining = [each for each in running if not (ours and each.is_from(ours.name, ours.namespace))]
    return removal.plan_last(kubectl, plugin, [driver] if driver else []), remaining


def _reached(found: Sequence[Plugin | DraDriver], nodes: Mapping[str, Object], which: str) -> set[str]:
    """Return the nodes that these DaemonSets run on once the only label of ours is that of an allocator."""
    after = {name: exclusion.labels_after(node, labels_and_taints.NONE) for name, node in nodes.items()}
    places = [(name, allocator.labels_under(labels, which)) for name, labels in after.items()]
    return {name for each in found for name in exclusion.reached(each.spec, places)}


def _claimants(kubectl: Kubectl, names: Collection[str]) -> list[str]:
    """Return the pods with any claim of NVIDIA's drivers, also one for admin access or a compute domain."""
    pods = objects.live_pods(kubectl) if names else []
    return sorted(resource_claims.of_pods(kubectl, [pod for pod in pods if pod["spec"].get("nodeName") in names]))


def _plan_departure(
    kubectl: Kubectl, names: Mapping[str, Object], drivers: Sequence[DraDriver], allow_disruption: bool
) -> Plan:
    """Plan to take the driver off these nodes, and to delete their slices, which kubelet would do only later."""
    result = Plan()
    if users := _claimants(kubectl, names):
        harm = (
            f"Without the DRA driver a pod with a claim stays Terminating, and these have one: {hosts.listing(users)}."
        )
        consent.require_disruption(allow_disruption, harm, "Drain the nodes")
        result.warnings.append(f"{harm} Delete them with `kubectl delete pod --force`.")
    for node in names.values():
        result.extend(allocator.plan(kubectl, node, NEITHER))
    pods = [driver.pods[name] for name in names for driver in drivers if driver.serves_gpus and name in driver.pods]
    if pods:
        result.add("wait for the DRA driver to leave", partial(removal.await_gone, kubectl, pods, "The DRA driver"))
    published = assignment.published_nodes(kubectl) if names else set()
    if stale := [name for name in names if name in published]:
        kubectl.require("delete", slices.KIND, None, "removing the DRA driver from a node")
    for name in stale:
        result.add(f"delete the ResourceSlices of {name}", partial(slices.delete, kubectl, name))
    return result
