"""See that no node gets both a device plugin and a DRA driver, each of which would hand out the same GPUs."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..client import placement
from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, labels_of
from ..device_plugin import charts, guards, plugins, previous_run
from ..device_plugin.plugins import Plugin
from ..device_plugin.provision import Observed, Planned
from ..device_plugin.release import RECORD, Release
from ..nodes import allocator, labels_and_taints, resources
from ..nodes.dra_drivers import DraDriver
from ..nodes.hosts import listing
from ..nodes.labels_and_taints import NodeMetadata
from . import chart

# Each is a node's name, and labels that it has at some time.
Places = Sequence[tuple[str, Mapping[str, str]]]

BOTH = "and a device plugin and a DRA driver would hand out the same GPUs"
OPERATOR_SWITCH = "nvidia.com/gpu.deploy.device-plugin"


def labels_after(node: Object, wanted: NodeMetadata | None) -> dict[str, str]:
    change = labels_of(labels_and_taints.patch(node, wanted)) if wanted else {}
    return {key: value for key, value in {**labels_of(node), **change}.items() if value is not None}


def reached(pod_spec: Object, places: Places) -> list[str]:
    return sorted({name for name, labels in places if placement.admits(pod_spec, name, labels)})


def placement_of(planned: Planned, places: Places) -> list[str]:
    """Return those of the nodes on which a release will run once it has the planned values."""
    values = planned.values
    if planned.release.chart is chart.CHART:
        return reached(values["kubeletPlugin"], places)
    if planned.release.chart is charts.CHARTS["nvidia"]:
        return reached(values, places)
    if planned.release.chart.is_hami:
        return reached({"nodeSelector": dig(values, "devicePlugin", "nvidiaNodeSelector")}, places)
    # The Operator turns its plugin on for every GPU node on which it is not turned off.
    return sorted({node for node, labels in places if labels.get(OPERATOR_SWITCH) != "false"})


def refuse_working_plugins(seen: Observed, names: Collection[str]) -> None:
    """Raise Refused if a plugin already offers the GPUs of nodes that are labelled for DRA."""
    for plugin in plugins.on(seen.found, names):
        if both := [name for name in names if name in plugin.pods and resources.of_node(seen.nodes[name])]:
            raise Refused(
                f"The device plugin {plugin} offers the GPUs of {listing(both)}, which is labelled for DRA, {BOTH}. "
                f"Remove the label {allocator.LABEL}, and move the node with the playbook upgrade."
            )


def refuse_plugins(found: Sequence[Plugin], places: Places) -> None:
    for plugin in found:
        if names := reached(plugin.spec, places):
            raise Refused(
                f"The device plugin {plugin} would not keep off {listing(names)}, {BOTH}. {_advice(plugin.chart)}"
            )


def refuse_planned_plugin(planned: Planned, places: Places) -> None:
    if names := placement_of(planned, places):
        kind = next(key for key, each in charts.CHARTS.items() if each is planned.release.chart)
        advice = "Run site on them first, which labels them for DRA." if kind == "nvidia" else _advice(kind)
        raise Refused(f"The release {planned.release.name} would run on {listing(names)}, {BOTH}. {advice}")


def _advice(kind: str) -> str:
    if kind == "operator":
        return f"Label these nodes {OPERATOR_SWITCH}=false, once no pod holds a GPU there."
    if kind == "hami":
        return "Remove the labels that its nodeSelector asks for from these nodes."
    return (
        f"Add {json.dumps(allocator.KEEP_OFF)} to the matchExpressions of each term in its "
        f"{'.'.join(charts.REQUIRED)}.nodeSelectorTerms. "
        "For a release of ours, nvidia_kubernetes_install=true does that."
    )


def refuse_drivers(drivers: Sequence[DraDriver], places: Places) -> None:
    for driver in drivers:
        if names := reached(driver.spec, places):
            raise Refused(
                f"The DRA driver {driver} would not keep off {listing(names)}, {BOTH}. Add "
                f"{json.dumps(chart.SELECTOR)} to its nodeSelector (the chart's kubeletPlugin.nodeSelector), after "
                "giving that label to the nodes that it is to keep."
            )


def plan_keep_off(kubectl: Kubectl, params: Mapping[str, Any], seen: Observed, places: Places) -> Plan:
    """Plan to keep our plugin off these nodes, and change nothing else of it. Raise Refused for any other plugin."""
    plan = Plan()
    for plugin in seen.found:
        if not reached(plugin.spec, places):
            continue
        ours = _changeable(kubectl, params, plugin)
        if ours is None:
            refuse_plugins([plugin], places)
        else:
            values = charts.kept_off_dra(ours.values)
            plan.extend(guards.plan_release(ours, values, chart.STRATEGY, plugin.pods, {}, params["allow_disruption"]))
    return plan


def _changeable(kubectl: Kubectl, params: Mapping[str, Any], plugin: Plugin) -> Release | None:
    """Return a plugin's release with the chart and record that it has, if it is ours and this run may upgrade it."""
    if plugin.chart != "nvidia" or plugin.selects_pools or not (params["install"] or params["moving"]):
        return None
    ours = previous_run.find_release(kubectl, {**params, "plugin": "nvidia"}, [plugin])
    if ours is None or not plugin.is_from(ours.name, ours.namespace):
        return None
    record = dig(ours.installed, "values", RECORD, default="")
    # A release without a record was installed from our values file, by somebody who would undo the change.
    if not (record or params["install"]):
        return None
    return replace(ours, version=str(ours.installed_version), source=ours.settings.get("chart") or None, record=record)
