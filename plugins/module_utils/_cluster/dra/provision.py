"""Run the _gpu_cluster module, for nodes with a device plugin, nodes with the DRA driver, or both in one run."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..client import objects
from ..client.kubectl import Kubectl, before_any_change
from ..device_plugin import gitops, strictness
from ..device_plugin import provision as device_plugin
from ..device_plugin.provision import Observed, Planned
from ..device_plugin.support import Support
from ..nodes import allocator
from ..nodes.allocator import DEVICE_PLUGIN, DRA, NEITHER
from ..nodes.hosts import listing
from . import assignment, chart, driver, exclusion, removal
from .assignment import Assignment
from .exclusion import Places


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    with before_any_change():
        if params["state"] == "absent" and not params["apply"]:
            raise Refused("Nothing can be removed by a run that only writes manifests.")
        plan, tightening = (removal.plan(params), {}) if params["state"] == "absent" else _plan(params, check)
    if not check:
        plan.apply()
        if tightening:
            strictness.await_plugin(Kubectl.of(params), tightening)
    return plan.report()


def _require_sense(asked: dict[str, Any]) -> None:
    if asked["install"] and not asked["apply"]:
        raise Refused("A chart cannot be installed by a run that only writes manifests. Name a cluster.")
    if asked["moving"] and not (asked["apply"] and asked["plugin"] in (DRA, "nvidia")):
        raise Refused("A move needs a cluster, and nvidia_kubernetes_plugin set to dra or nvidia.")
    if any(allocator.LABEL in (entry.get("labels") or {}) for entry in asked["nodes"]):
        raise Refused(
            f"The label {allocator.LABEL} follows from nvidia_kubernetes_plugin. "
            "Remove it from nvidia_kubernetes_labels."
        )


def _plan(asked: dict[str, Any], check: bool) -> tuple[Plan, dict[str, Support]]:
    """Return the plan, and the nodes that have a plugin and are to be made strict after it."""
    _require_sense(asked)
    kubectl = Kubectl.of(asked) if asked["apply"] else Kubectl()
    seen = device_plugin.observe(kubectl, asked, check)
    assigned = assignment.decide(kubectl, asked, seen)
    # The nodes that are on their way back are still DRA's.
    seen = replace(seen, on_dra=assigned.on_dra | set(assigned.changing if asked["moving"] else []))
    of_plugin = of_dra = None
    if assigned.nodes_for(DEVICE_PLUGIN) or (not seen.matched and assigned.described == DEVICE_PLUGIN):
        params, own = assigned.settings(asked, DEVICE_PLUGIN), seen.only(assigned.nodes_for(DEVICE_PLUGIN))
        of_plugin = device_plugin.plan_nodes(kubectl, params, own, check and not asked["moving"])
    if assigned.nodes_for(DRA) or not of_plugin:
        params, own = assigned.settings(asked, DRA), seen.only(assigned.nodes_for(DRA))
        of_dra = driver.plan_nodes(kubectl, params, own, assigned, check)
    parts = [each for each in (of_plugin, of_dra) if each]
    plan = Plan(warnings=[*seen.warnings, *assigned.warnings(asked)])
    if asked["apply"]:
        plan.extend(_plan_objects(kubectl, parts))
        keep_off = _plan_exclusion(kubectl, asked, seen, assigned, parts)
        switched = {} if asked["moving"] else assigned.wanted
        # A node that has DRA gets its label before a plugin is installed, and any other once the plugin keeps off.
        early = {name: each for name, each in switched.items() if assigned.present.get(name) == DRA}
        late = {name: each for name, each in switched.items() if name not in early}
        plan.extend(_plan_switches(kubectl, seen, early))
        plan.extend(of_plugin.plan if of_plugin else Plan())
        plan.extend(keep_off)
        plan.extend(_plan_switches(kubectl, seen, late))
        plan.extend(of_dra.plan if of_dra else Plan())
    else:
        plan.warnings += [warning for part in parts for warning in part.plan.warnings]
    plan.result = _result(seen, assigned, parts)
    return plan, of_plugin.tightening if of_plugin else {}


def _result(seen: Observed, assigned: Assignment, parts: list[Planned]) -> dict[str, Any]:
    """Join the results. Where both parts have a value, the device plugin's counts."""
    results = [part.plan.result for part in parts]
    classes = gitops.manifest([objects.runtime_class(name) for name in objects.CLASSES])
    files = {name: text for each in results for name, text in each["files"].items()}
    newly_on_dra = any(assigned.present.get(name) != DRA for name in assigned.nodes_for(DRA) if name in seen.nodes)
    return {
        **dict.fromkeys(("strategy", "mig_strategy", "runtime_class")),
        **{key: value for each in reversed(results) for key, value in each.items()},
        "unready": [line for each in results for line in each["unready"]],
        "plugin_changed": newly_on_dra or any(each.get("plugin_changed") for each in results),
        "node_names": {host.name: name for name, host in seen.matched.items()},
        "dra_nodes": assigned.nodes_for(DRA),
        "files": {"manifests/runtimeclasses.yaml": classes, **files},
    }


def _plan_objects(kubectl: Kubectl, parts: list[Planned]) -> Plan:
    """Plan the namespaces and the classes. DRA needs no class, but pods that were written for a plugin may name one."""
    missing = objects.missing_classes(kubectl, objects.CLASSES)
    namespaces = dict.fromkeys(each.release.namespace for each in parts if each.installs)
    missing += [objects.namespace(name) for name in namespaces if not kubectl.get("namespace", name)]
    return objects.plan_create(kubectl, missing)


def _plan_switches(kubectl: Kubectl, seen: Observed, wanted: Mapping[str, str]) -> Plan:
    plan = Plan()
    for name, which in wanted.items():
        plan.extend(allocator.plan(kubectl, seen.nodes[name], which))
    return plan


def _plan_exclusion(
    kubectl: Kubectl, asked: dict[str, Any], seen: Observed, assigned: Assignment, parts: list[Planned]
) -> Plan:
    """Raise Refused unless each node will have only its own allocator. Plan what our device plugin lacks for that."""
    if not seen.has_dra:
        return Plan()
    wanted = {name: each for part in parts for name, each in part.wanted.items()}

    def places(names: Collection[str], *allocators: str) -> Places:
        after = {name: exclusion.labels_after(seen.nodes[name], wanted.get(name)) for name in names}
        return [(name, allocator.labels_under(after[name], each)) for name in names for each in allocators]

    moving = assigned.changing if asked["moving"] else []
    no_plugin = [*places(assigned.nodes_for(DRA), DRA), *places(moving, DRA, NEITHER)]
    no_driver = [*places(assigned.nodes_for(DEVICE_PLUGIN), DEVICE_PLUGIN), *places(moving, DEVICE_PLUGIN, NEITHER)]
    installed = [each for each in parts if each.installs]
    releases = [(each.release.name, each.release.namespace) for each in installed]
    # What this run installs is judged by its values.
    kept = replace(
        seen,
        found=[each for each in seen.found if not any(each.is_from(*release) for release in releases)],
        drivers=[each for each in seen.drivers if not any(each.is_from(*release) for release in releases)],
    )
    if asked["moving"]:
        _require_target(kept, installed, places(assigned.wanted, assigned.described), assigned.described)
    else:
        exclusion.refuse_working_plugins(seen, assigned.nodes_for(DRA))
    exclusion.refuse_drivers(kept.gpu_drivers, no_driver)
    outside = [(name, objects.labels_of(seen.nodes[name])) for name in seen.on_dra if name not in seen.matched]
    for each in installed:
        if each.release.chart is not chart.CHART:
            exclusion.refuse_planned_plugin(each, [*no_plugin, *outside])
    return exclusion.plan_keep_off(kubectl, assignment.without_chart(asked), kept, no_plugin)


def _require_target(kept: Observed, installed: list[Planned], places: Places, target: str) -> None:
    """Raise Refused if a node would have no allocator once its label is switched."""
    specs = [each.spec for each in kept.gpu_drivers] if target == DRA else [each.spec for each in kept.found]
    served = {name for spec in specs for name in exclusion.reached(spec, places)}
    served.update(name for each in installed for name in exclusion.placement_of(each, places))
    if bare := [name for name, _labels in places if name not in served]:
        what = "DRA driver" if target == DRA else "device plugin"
        advice = "Install one with our values, or set nvidia_kubernetes_install=true."
        raise Refused(
            f"No {what} would run on {listing(bare)} after the move. "
            f"{'Compare the nodeSelector and affinity in its values with the labels.' if installed else advice}"
        )
