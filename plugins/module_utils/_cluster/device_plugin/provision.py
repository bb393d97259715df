"""Observe a cluster, and plan the set-up of those of a run's nodes that have a device plugin."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..._node.runtimes.plugin_settings import refuse_strict_envvar
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import has_labels, namespace_of
from ..nodes import dra_drivers, hosts, labels, labels_and_taints
from ..nodes.dra_drivers import DraDriver
from ..nodes.hosts import Host
from ..nodes.labels_and_taints import NodeMetadata, parse_taint, record_of
from ..nodes.sharing import Sharing
from . import configuration, gitops, guards, plugins, previous_run, strictness, support
from .charts import CHARTS, Chart, Setup, Values
from .plugins import Plugin
from .release import Release
from .support import Support


@dataclass(frozen=True)
class Observed:
    matched: dict[str, Host]
    supports: dict[str, Support]
    """This covers the play's hosts and the cluster's other GPU nodes, since one plugin serves them all."""
    nodes: dict[str, Object] = field(default_factory=dict)
    found: list[Plugin] = field(default_factory=list)
    """These are all the NVIDIA device plugins of the cluster."""
    warnings: list[str] = field(default_factory=list)
    drivers: list[DraDriver] = field(default_factory=list)
    on_dra: frozenset[str] = frozenset()
    """These nodes, of the run or not, are not for a device plugin."""

    def only(self, names: Collection[str]) -> Observed:
        """Return the same for a run of these nodes."""
        matched = {name: host for name, host in self.matched.items() if name in names}
        return replace(self, matched=matched, supports={name: self.supports[name] for name in matched})

    @property
    def errors(self) -> list[str]:
        return [f"{host.name}: {host.info['error']}" for host in self.matched.values() if host.info["error"]]

    @property
    def gpu_drivers(self) -> list[DraDriver]:
        return [driver for driver in self.drivers if driver.serves_gpus]

    @property
    def has_dra(self) -> bool:
        return bool(self.on_dra or self.gpu_drivers)

    @property
    def running(self) -> list[Plugin]:
        return plugins.on(self.found, self.supports)

    @property
    def own(self) -> dict[str, Support]:
        return {name: self.supports[name] for name in self.matched}

    @property
    def candidates(self) -> list[Plugin]:
        """Return the plugins that an earlier run may have installed, first those on the play's hosts."""
        found = [plugin for plugin in self.found if not plugin.selects_pools]
        return sorted(found, key=lambda plugin: self.matched.keys().isdisjoint(plugin.pods))

    @property
    def tolerate(self) -> list[str]:
        """Return the keys of the taints that the hosts get, and that other runs have given to other nodes."""
        own = [parse_taint(taint)["key"] for host in self.matched.values() for taint in host.taints or []]
        others = (self.nodes[name] for name in self.supports if name not in self.matched)
        return sorted({*own, *(key for node in others for key in record_of(node)["tolerate"])})

    @property
    def tolerated_before(self) -> list[str]:
        return [key for name in self.matched for key in record_of(self.nodes.get(name, {}))["tolerate"]]

    @property
    def vm_nodes(self) -> bool:
        others = (node for name, node in self.nodes.items() if name not in self.matched)
        return any(labels.is_for_machines(node) and labels.WORKLOAD in record_of(node)["labels"] for node in others)


@dataclass(frozen=True)
class Planned:
    plan: Plan
    release: Release
    installs: bool
    values: Values
    wanted: dict[str, NodeMetadata]
    tightening: dict[str, Support] = field(default_factory=dict)
    """These nodes have a plugin, and are to be made strict after the plan."""


def observe(kubectl: Kubectl, asked: dict[str, Any], check: bool) -> Observed:
    given = [Host.of(entry).as_planned() if check else Host.of(entry) for entry in asked["nodes"]]
    return _observe_cluster(kubectl, given) if asked["apply"] else _observe_hosts(given)


def _observe_hosts(given: Sequence[Host]) -> Observed:
    matched = hosts.guess(given)
    return Observed(matched, {name: Support.of_host(host.info) for name, host in matched.items()})


def _observe_cluster(kubectl: Kubectl, given: Sequence[Host]) -> Observed:
    nodes = objects.nodes_by_name(kubectl)
    matched, warnings = hosts.match(given, list(nodes.values()))
    supports = {name: Support.of_node(nodes[name], vars(Support.of_host(host.info))) for name, host in matched.items()}
    return Observed(matched, supports, nodes, plugins.find(kubectl), warnings, dra_drivers.find(kubectl))


def _observe_for_chart(seen: Observed, chart: Chart) -> Observed:
    """Add the other nodes that the chart serves, and the labels and taints that the hosts keep from earlier runs."""
    supports = dict(seen.supports)
    # HAMi serves only the nodes that have its label, unless its values say otherwise. Another plugin may have the rest.
    with_hami = {name for plugin in seen.found if plugin.is_hami for name in plugin.pods}
    for name, node in seen.nodes.items():
        is_served = has_labels(node, {labels.PRESENT: "true"}) and (
            name in with_hami or has_labels(node, chart.node_labels)
        )
        if is_served and name not in seen.matched and name not in seen.on_dra and not labels.is_for_machines(node):
            supports[name] = Support.recorded(node)
    return with_earlier_labels(replace(seen, supports=supports))


def with_earlier_labels(seen: Observed) -> Observed:
    """Give the hosts the labels and taints that they keep from earlier runs."""
    matched = {
        name: replace(
            host,
            labels=previous_run.named_labels(seen.nodes.get(name), seen.found) if host.labels is None else host.labels,
            taints=previous_run.taints(seen.nodes.get(name)) if host.taints is None else host.taints,
        )
        for name, host in seen.matched.items()
    }
    return replace(seen, matched=matched)


def plan_nodes(kubectl: Kubectl, asked: dict[str, Any], seen: Observed, check: bool) -> Planned:
    ours = previous_run.find_release(kubectl, asked, seen.candidates) if asked["apply"] else None
    params, sharings = _complete(asked, seen, ours)
    chart = CHARTS[params["plugin"]]
    seen = _observe_for_chart(seen, chart)
    tightening = assume_strictness(seen, params["strict_allocation"], check)
    if params["strict_allocation"] is None:
        strictness.refuse_unknown_plugins({name: seen.nodes.get(name, {}) for name in tightening}, seen.found)
    if not params["install"]:
        _require_fit_plugins(seen, chart)
    setup = _setup(params, chart, seen, ours)
    # A toleration that this run drops was ours too.
    previous = replace(setup, tolerate=[*setup.tolerate, *seen.tolerated_before])
    params["helm_values"] = previous_run.users_values(params, ours, chart, previous)
    values = chart.values(setup, params["helm_values"])
    release = Release.of(kubectl, chart, params).recording(params)
    leave_lax(seen, tightening)
    wanted = {name: _node_metadata(name, seen, chart, setup.sharing, params, sharings[name]) for name in seen.matched}

    plan = Plan(warnings=configuration.warnings(setup, seen.matched, seen.supports))
    unready = [*seen.errors, *support.gaps(seen.own, setup.strategy)]
    if unready and not check:
        raise Refused(" ".join(unready))
    unfit = configuration.why_chart_is_unfit(chart.plugin_spec(params["chart_version"]), setup.strategy, seen.supports)
    plan.result.update(
        unready=unready,
        strategy=setup.strategy,
        mig_strategy=setup.sharing.mig_strategy,
        runtime_class=support.workload_class(list(seen.supports.values()), [setup.strategy]),
        helm_values=values,
        image_mirrors=params["image_mirrors"],
        plugin_changed=False,
        files={**gitops.node_files(wanted), **gitops.values_file(release, values, unfit)},
    )
    if params["apply"]:
        plan.extend(_plan_cluster(params, release, seen, wanted, values, setup, tightening))
    served = {name: node for name, node in tightening.items() if plugins.on(seen.running, [name])}
    return Planned(plan, release, params["install"], values, wanted, served)


def assume_strictness(seen: Observed, asked: bool | None, check: bool) -> dict[str, Support]:
    """Take the run's nodes to be as strict as `site` leaves them. Return those that are not strict yet."""
    lax = [name for name, node in seen.own.items() if node.accepts_variable]
    for name in seen.matched:
        seen.supports[name] = strictness.as_wanted(seen.supports[name], asked, check=check)
    return {name: seen.supports[name] for name in lax if not seen.supports[name].accepts_variable}


def leave_lax(seen: Observed, tightening: Collection[str]) -> None:
    """Take that back for the nodes that nobody goes on to make strict, which only `site` does."""
    for name in tightening:
        if not seen.matched[name].planned.get("strict"):
            seen.supports[name] = replace(seen.supports[name], accepts_variable=True)


def _complete(
    asked: dict[str, Any], seen: Observed, ours: Release | None
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the settings with those that were left out, and the same for the labels of each node."""
    installed = previous_run.of_release(ours)
    own = {name: node for name, node in seen.nodes.items() if name in seen.matched}
    plugin = asked["plugin"] or installed.get("plugin") or previous_run.plugin_of(own, seen.found)
    on_nodes = {
        name: {}
        if plugin == "hami"
        else previous_run.sharing_on(name, own.get(name), seen.found, by_labels=ours is None)
        for name in seen.matched
    }
    # Our release may share by a config file in the user's values, which only the labels have to follow.
    shared = installed if installed.get("sharing", "none") != "none" else {}
    for_values = installed if ours else {} if plugin == "hami" else previous_run.common_sharing(seen.found, on_nodes)
    for_labels = {
        name: previous_run.complete(asked, shared, found, previous_run.DEFAULTS) for name, found in on_nodes.items()
    }
    return previous_run.complete({**asked, "plugin": plugin}, for_values, previous_run.DEFAULTS), for_labels


def _require_fit_plugins(seen: Observed, chart: Chart) -> None:
    strict = {name: node for name, node in seen.own.items() if not node.accepts_variable}
    served = {name for plugin in seen.found for name in plugin.pods}
    for plugin in seen.found:
        # The labels of this run may bring the plugin to a node that has none yet.
        new = {labels.PRESENT: "true", **chart.node_labels}
        coming = [name for name in strict if plugin.selects({**objects.labels_of(seen.nodes[name]), **new})]
        reached = {name: node for name, node in strict.items() if name in (plugin.pods if name in served else coming)}
        strictness.require_fit(plugin, reached, "nvidia_kubernetes_install")


def _setup(params: dict[str, Any], chart: Chart, seen: Observed, ours: Release | None) -> Setup:
    # While all nodes are on DRA our plugin has no pod, and keeps its strategies for the way back.
    idle = [each for each in seen.candidates if seen.has_dra and ours and each.is_from(ours.name, ours.namespace)]
    setup = configuration.setup(params, chart, seen.supports, seen.running or idle, seen.tolerate)
    refuse_strict_envvar(setup.strategy, any(not node.strictness_declined for node in seen.own.values()))
    if params["strategy"] == "auto" and setup.strict:
        support.require_no_set_up(seen.own, setup.strategy, chart.plugin_spec(params["chart_version"]))
    return replace(setup, vm_nodes=params["vm_nodes"] or seen.vm_nodes, beside_dra=seen.has_dra)


def _node_metadata(
    name: str, seen: Observed, chart: Chart, chosen: Sharing, params: dict[str, Any], settings: dict[str, Any]
) -> NodeMetadata:
    # A config for each node lets a plugin have MPS on one and MIG instances on another.
    mig_strategy = "none" if settings["sharing"] == "mps" != chosen.method else chosen.mig_strategy
    sharing = Sharing(settings["sharing"], settings["replicas"], settings["rename_shared"], mig_strategy)
    return node_metadata(name, seen, chart, sharing, params["discover_labels"])


def node_metadata(name: str, seen: Observed, chart: Chart, sharing: Sharing, discover: bool | None) -> NodeMetadata:
    node = seen.nodes.get(name)
    discover = previous_run.discovers(node) if discover is None else discover
    has_workload = labels.WORKLOAD in objects.labels_of(node or {})
    return configuration.node_metadata(seen.matched[name], seen.supports[name], chart, sharing, discover, has_workload)


def _plan_cluster(
    params: dict[str, Any],
    release: Release,
    seen: Observed,
    wanted: dict[str, NodeMetadata],
    values: Values,
    setup: Setup,
    tightening: dict[str, Support],
) -> Plan:
    kubectl, allowed = release.cluster, params["allow_disruption"]
    plan = Plan()
    # This comes before the annotations, which record the layout: a run that is killed in between then does it again.
    changed = [name for name in wanted if configuration.is_repartitioned(seen.nodes[name], wanted[name], setup.sharing)]
    plan.extend(plan_restarts(kubectl, seen.running, changed, "the device plugin"))
    plan.extend(labels_and_taints.plan(kubectl, [(seen.nodes[name], wanted[name]) for name in wanted], allowed))
    leaving_mps = [
        name for name in wanted if labels_and_taints.takes_away(seen.nodes[name], wanted[name], labels.MPS, "true")
    ]
    guards.require_idle(kubectl, tightening, strictness.harm(seen.running, tightening), allowed)
    if leaving_mps:
        guards.require_idle(kubectl, leaving_mps, f"Without {labels.MPS} the MPS daemon stops", allowed)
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
        plan.warnings += configuration.disagreements(setup, seen.running, seen.supports) + support.gaps(
            others, setup.strategy
        )
    return plan


def plan_restarts(kubectl: Kubectl, running: Sequence[Plugin | DraDriver], nodes: Collection[str], what: str) -> Plan:
    """Plan to restart the plugin, which lists the devices only when it starts. Pods keep their GPUs meanwhile."""
    plan = Plan()
    for plugin in running:
        namespace = namespace_of(plugin.daemon_set)
        for node in sorted(set(nodes) & set(plugin.pods)):
            if not plan.steps:
                kubectl.require("delete", "pods", namespace, f"showing {what} a new MIG layout")
            words = ["delete", "pod", objects.name_of(plugin.pods[node]), f"--namespace={namespace}", "--wait=false"]
            plan.add(f"restart {what} on {node}", partial(kubectl.run, *words, "--ignore-not-found"))
    return plan
