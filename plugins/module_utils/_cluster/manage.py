"""One run of the gpu_cluster module."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._node.host.errors import NodeError
from .._node.host.plan import Plan
from .._node.install import requests
from . import design, gitops, guards, hosts, labels, marks, objects, plugins, removal, support
from .charts import CHARTS, Chart, Setup, Values
from .helm import Release
from .hosts import Host
from .kubectl import Kubectl, Object
from .marks import Marks
from .plugins import Plugin
from .support import Support


@dataclass
class Seen:
    matched: dict[str, Host]
    supports: dict[str, Support]
    """Of the play's hosts, and of the cluster's other GPU nodes: one plugin serves them all."""
    nodes: dict[str, Object] = field(default_factory=dict)
    running: list[Plugin] = field(default_factory=list)
    tolerate: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    vm_nodes: bool = False


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    try:
        if params["state"] == "absent" and not params["apply"]:
            raise NodeError("Nothing can be removed by a run that only writes manifests.")
        plan = removal.plan(params) if params["state"] == "absent" else _plan(params, check)
    except NodeError as error:
        raise NodeError(f"{error} Nothing in the cluster was changed.") from None
    if not check:
        plan.apply()
    return plan.report()


def _plan(params: dict[str, Any], check: bool) -> Plan:
    if params["install"] and not params["apply"]:
        raise NodeError("A chart cannot be installed by a run that only writes manifests. Name a cluster.")
    chart, given = CHARTS[params["plugin"]], [Host.of(entry) for entry in params["nodes"]]
    if check:
        given = [host.as_planned() for host in given]
    kubectl = Kubectl.of(params) if params["apply"] else Kubectl()
    release = Release.of(kubectl, chart, params)
    seen = _observe(kubectl, given, chart) if params["apply"] else _assume(given)
    strict = params["strict_allocation"]
    strict_nodes = [name for name in seen.matched if strict and seen.supports[name].accepts_variable]
    if check and strict is not None:
        # In a check, the roles that come first have not made their changes.
        seen.supports.update({name: replace(seen.supports[name], accepts_variable=not strict) for name in seen.matched})
    tolerate = [marks.parse_taint(taint)["key"] for host in seen.matched.values() for taint in host.taints]
    setup = design.setup(params, chart, seen.supports, seen.running, [*seen.tolerate, *tolerate])
    setup = replace(setup, vm_nodes=params["vm_nodes"] or seen.vm_nodes)
    requests.switches(setup.strategy, strict)
    values = chart.values(setup, params["helm_values"])
    # The Operator brings feature discovery of its own.
    discover = params["discover_labels"] and params["plugin"] != "operator"
    labelled = [name for name, node in seen.nodes.items() if labels.WORKLOAD in objects.labels_of(node)]
    wanted = {
        name: design.marks_for(host, seen.supports[name], chart, setup.sharing, discover, name in labelled)
        for name, host in seen.matched.items()
    }

    plan = Plan(warnings=[*seen.warnings, *design.warnings(setup, seen.matched, seen.supports)])
    unready = [f"{host.name}: {host.info['error']}" for host in seen.matched.values() if host.info["error"]]
    unready += support.gaps({name: seen.supports[name] for name in seen.matched}, setup.strategy)
    if unready and not check:
        raise NodeError(" ".join(unready))
    unfit = design.why_chart_is_unfit(chart.plugin_spec(params["chart_version"]), setup.strategy, seen.supports)
    plan.result.update(
        unready=unready,
        strategy=setup.strategy,
        mig_strategy=setup.sharing.mig_strategy,
        runtime_class=support.workload_class(list(seen.supports.values()), [setup.strategy]),
        node_names={host.name: name for name, host in seen.matched.items()},
        helm_values=values,
        files={
            "manifests/runtimeclasses.yaml": gitops.manifest([objects.runtime_class(name) for name in objects.CLASSES]),
            **gitops.node_files(wanted),
            **gitops.values_file(release, values, unfit),
        },
    )
    if params["apply"]:
        plan.extend(_plan_cluster(params, release, seen, wanted, values, setup, strict_nodes))
    return plan


def _plan_cluster(
    params: dict[str, Any],
    release: Release,
    seen: Seen,
    wanted: dict[str, Marks],
    values: Values,
    setup: Setup,
    strict_nodes: Collection[str],
) -> Plan:
    kubectl, allowed = release.cluster, params["allow_disruption"]
    missing = objects.missing_classes(kubectl, objects.CLASSES)
    if params["install"] and not kubectl.get("namespace", release.namespace):
        missing.append(objects.namespace(release.namespace))
    plan = objects.plan_create(kubectl, missing)
    # Before the marks, which record the layout: a run that is killed in between then does it again.
    changed = [name for name in wanted if design.is_repartitioned(seen.nodes[name], wanted[name], setup.sharing)]
    plan.extend(_plan_restarts(kubectl, seen.running, changed))
    plan.extend(marks.plan(kubectl, [(seen.nodes[name], wanted[name]) for name in wanted], allowed))
    tightened = {name: seen.supports[name] for name in strict_nodes}
    harm = guards.harm_of_strictness(seen.running, tightened, params["install"])
    leaving_mps = [name for name in wanted if marks.takes_away(seen.nodes[name], wanted[name], labels.MPS, "true")]
    if not allowed:
        guards.require_idle(kubectl, strict_nodes, harm)
        guards.require_idle(kubectl, leaving_mps, f"Without {labels.MPS} the MPS daemon stops" if leaving_mps else None)
    others = {name: node for name, node in seen.supports.items() if name not in seen.matched}
    if unknown := [name for name, node in others.items() if node.handler is None]:
        plan.warnings.append(
            f"{hosts.listing(unknown)}: no run has set up this GPU node, which the plugin also serves."
        )
    if params["install"]:
        plugins.refuse_rivals(seen.running, seen.supports, release.name, release.namespace)
        if params["plugin"] == "operator":
            guards.refuse_removing_operands(kubectl)
        plan.extend(guards.plan_release(release, values, setup.strategy, seen.supports, others, allowed))
    else:
        plan.warnings += design.disagreements(setup, seen.running, seen.supports) + support.gaps(others, setup.strategy)
    return plan


def _plan_restarts(kubectl: Kubectl, running: Sequence[Plugin], nodes: Collection[str]) -> Plan:
    """A plugin lists the devices once, when it starts. Pods keep their GPUs while it is away."""
    plan = Plan()
    for plugin in running:
        namespace = plugin.daemon_set["metadata"]["namespace"]
        for node in sorted(set(nodes) & set(plugin.pods)):
            if not plan.steps:
                kubectl.require("delete", "pods", namespace, "showing the device plugin a new MIG layout")
            words = ["delete", "pod", objects.name_of(plugin.pods[node]), f"--namespace={namespace}", "--wait=false"]
            plan.add(f"restart the device plugin on {node}", partial(kubectl.run, *words, "--ignore-not-found"))
    return plan


def _assume(given: Sequence[Host]) -> Seen:
    matched = hosts.guess(given)
    return Seen(matched, {name: Support.of_host(host.info) for name, host in matched.items()})


def _observe(kubectl: Kubectl, given: Sequence[Host], chart: Chart) -> Seen:
    nodes = {objects.name_of(node): node for node in kubectl.list("nodes")}
    matched, warnings = hosts.match(given, list(nodes.values()))
    seen, found = Seen(matched, {}, nodes, warnings=warnings), plugins.find(kubectl)
    # HAMi serves only the nodes that have its label, unless its values say otherwise. Another plugin may have the rest.
    with_hami = {name for plugin in found if plugin.is_hami for name in plugin.pods}
    for name, node in nodes.items():
        if name in matched:
            seen.supports[name] = Support.of_node(node, vars(Support.of_host(matched[name].info)))
        elif labels.is_for_machines(node):
            seen.vm_nodes = seen.vm_nodes or labels.WORKLOAD in marks.record(node)["labels"]
        elif objects.labels_of(node).get(labels.PRESENT) == "true" and (
            chart.node_labels.items() <= objects.labels_of(node).items() or name in with_hami
        ):
            record = marks.record(node)
            seen.supports[name] = Support.of_node(node, record["support"])
            seen.tolerate += record["tolerate"]
    seen.running = plugins.on(found, seen.supports)
    return seen
