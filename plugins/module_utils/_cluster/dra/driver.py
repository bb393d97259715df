"""Plan the set-up of those of a run's nodes that are for DRA: the driver's release, their labels, and restarts."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._core.errors import Refused
from ..._core.names import KUBELET_ROOT
from ..._core.plan import Plan
from ..client.kubectl import ForbiddenError, Kubectl
from ..device_plugin import configuration, gitops, previous_run, provision, support
from ..device_plugin.charts import Setup, Values
from ..device_plugin.provision import Observed, Planned
from ..device_plugin.release import Release
from ..device_plugin.support import Support
from ..nodes import allocator, labels_and_taints, slices
from ..nodes.allocator import DRA
from ..nodes.dra_drivers import DraDriver
from ..nodes.hosts import listing
from ..nodes.labels_and_taints import NodeMetadata, record_of
from ..nodes.sharing import Sharing
from . import chart, exclusion, requirements
from .assignment import Assignment
from .requirements import Features


def plan_nodes(kubectl: Kubectl, asked: dict[str, Any], seen: Observed, assigned: Assignment, check: bool) -> Planned:
    """Plan everything but the allocator's label."""
    seen = _with_other_nodes(provision.with_earlier_labels(seen))
    requirements.require_settings(asked)
    if asked["moving"]:
        requirements.refuse_lost_sharing(asked, seen)
    ours = chart.find_release(kubectl, asked, seen.drivers) if asked["apply"] else None
    # Unset keeps what a node has, so it neither replaces nor judges somebody else's driver.
    is_theirs = not (asked["plugin"] or ours) and bool(_rival(seen, assigned, None))
    install = asked["install"] and not is_theirs
    params = previous_run.complete(
        {**asked, **Sharing().settings}, previous_run.of_release(ours), previous_run.DEFAULTS
    )
    provision.leave_lax(seen, provision.assume_strictness(seen, params["strict_allocation"], check))
    params["helm_values"], values = _values(params, seen, ours)
    release = Release.of(kubectl, chart.CHART, params).recording(params)
    # A move leaves a node's labels to its plugin, which may need them until its turn comes.
    wanted = (
        {} if asked["moving"] else {name: _metadata(name, seen, params["discover_labels"]) for name in seen.matched}
    )

    serving = {name: None if install else _driver_of(name, seen, wanted.get(name)) for name in seen.matched}
    features = {
        name: Features.of_driver(each) if each else Features.of_values(values) for name, each in serving.items()
    }
    if asked["apply"] and not is_theirs:
        requirements.require_server(kubectl)
    judged = seen.only([]) if is_theirs else seen
    requirements.require_nodes(judged, features)
    requirements.refuse_lost_instances(judged, features)
    unready = [*seen.errors, *requirements.gaps(judged, features)]
    # In the check that comes before a move, no role is going to mend the nodes.
    if unready and (asked["moving"] or not check):
        raise Refused(" ".join(unready))

    labelled = {name: replace(each, labels={**each.labels, **chart.SELECTOR}) for name, each in wanted.items()}
    files = {**gitops.node_files(labelled), **gitops.values_file(release, values)}
    plan = Plan(warnings=support.exposure(seen.own))
    plan.result.update(unready=unready, helm_values=values, image_mirrors=params["image_mirrors"], files=files)
    if install:
        plan.extend(_plan_release(release, values, seen, assigned))
    elif asked["apply"]:
        plan.warnings += _disagreements(seen, serving, assigned)
    if asked["apply"]:
        static = [name for name in wanted if not features[name].dynamic_mig]
        plan.extend(_plan_labels(kubectl, seen, wanted, static, params["allow_disruption"]))
    return Planned(plan, release, install, values, wanted)


def _values(params: Mapping[str, Any], seen: Observed, ours: Release | None) -> tuple[Values, Values]:
    """Return the user's values, and all values."""
    driver_root, kubelet_root = _path(seen, ours, "driver_root", "/"), _path(seen, ours, "kubelet_root", KUBELET_ROOT)
    setup = Setup(chart.STRATEGY, driver_root=driver_root, kubelet_root=kubelet_root, mirrors=params["image_mirrors"])
    # A toleration that this run drops was ours too.
    previous = replace(setup, tolerate=[*seen.tolerate, *seen.tolerated_before])
    users = previous_run.users_values(params, ours, chart.CHART, previous)
    return users, chart.values(replace(setup, tolerate=seen.tolerate), users)


def _with_other_nodes(seen: Observed) -> Observed:
    """Add the nodes outside the run that are labelled for DRA, since one release serves them all."""
    others = {name: node for name, node in seen.nodes.items() if name not in seen.matched and allocator.of(node) == DRA}
    return replace(seen, supports={**seen.supports, **{name: Support.recorded(node) for name, node in others.items()}})


def _metadata(name: str, seen: Observed, discover: bool | None) -> NodeMetadata:
    sharing = Sharing(mig_strategy="mixed" if seen.supports[name].in_mig_mode else "none")
    return provision.node_metadata(name, seen, chart.CHART, sharing, discover)


def _paths_of_driver(driver: DraDriver) -> dict[str, str | None]:
    plugins_folder = requirements.setting(driver, "KUBELET_PLUGINS_DIRECTORY_PATH")
    return {
        "driver_root": requirements.setting(driver, "NVIDIA_DRIVER_ROOT"),
        "kubelet_root": plugins_folder and posixpath.dirname(posixpath.normpath(plugins_folder)),
    }


def _path(seen: Observed, ours: Release | None, key: str, usual: str) -> str:
    """Return a path that all nodes share. Those outside the run have the one that our driver runs with there."""
    known = {name: host.info.get(key) for name, host in seen.matched.items()}
    for driver in seen.gpu_drivers:
        if ours and driver.is_from(ours.name, ours.namespace):
            known.update({name: _paths_of_driver(driver)[key] for name in driver.pods if name not in seen.matched})
    found = {path: name for name, path in known.items() if path}
    if len(found) > 1:
        differing = " and ".join(f"{path} on {name}" for path, name in found.items())
        what = key.replace("_", " ")
        raise Refused(f"The DRA driver needs one {what} on all nodes, and it is {differing}. Make them alike.")
    return str(next(iter(found), usual))


def _driver_of(name: str, seen: Observed, wanted: NodeMetadata | None) -> DraDriver | None:
    """Return the driver that serves a node's GPUs, or will once the node is labelled."""
    if name not in seen.nodes:
        return None
    labels = allocator.labels_under(exclusion.labels_after(seen.nodes[name], wanted), DRA)
    return next((each for each in seen.gpu_drivers if exclusion.reached(each.spec, [(name, labels)])), None)


def _rival(seen: Observed, assigned: Assignment, release: Release | None, *, domains: bool = False) -> str | None:
    """Return the DRA driver that stands in the way of a release. A cluster has one set of DeviceClasses."""
    for driver in seen.drivers if domains else seen.gpu_drivers:
        if not (release and driver.is_from(release.name, release.namespace)):
            return f"the DRA driver {driver}"
    unknown = sorted(name for name in assigned.published if assigned.present.get(name) == DRA)
    return f"a DRA driver that publishes the GPUs of {listing(unknown)}" if unknown and not seen.gpu_drivers else None


def _plan_release(release: Release, values: Values, seen: Observed, assigned: Assignment) -> Plan:
    if rival := _rival(seen, assigned, release, domains=Features.of_values(values).compute_domains):
        raise Refused(
            f"The cluster already has {rival}, which is somebody else's, and two cannot share its DeviceClasses. "
            "Remove it first, or keep it and set nvidia_kubernetes_install=false."
        )
    plan = release.plan(values)
    served = {name for driver in seen.gpu_drivers for name in driver.pods}
    if plan.steps and (dropped := sorted(served - set(seen.supports))):
        raise Refused(
            f"With our values the DRA driver would leave {listing(dropped)}, which lacks {allocator.LABEL}={DRA}. "
            "Include these nodes in the run."
        )
    if plan.steps:
        for resource in ("deviceclasses.resource.k8s.io", "customresourcedefinitions.apiextensions.k8s.io"):
            release.cluster.require("create", resource, None, "Helm")
    return plan


def _disagreements(seen: Observed, serving: Mapping[str, DraDriver | None], assigned: Assignment) -> list[str]:
    """Return a warning for each way in which a driver that we do not install does not fit the nodes."""
    found = []
    for name, driver in serving.items():
        for key, path in (_paths_of_driver(driver) if driver else {}).items():
            if path and (own := seen.matched[name].info.get(key)) and posixpath.normpath(path) != own:
                found.append(f"The DRA driver {driver} has the {key.replace('_', ' ')} {path}, and {name} has {own}.")
    if bare := [name for name, driver in serving.items() if driver is None and name not in assigned.published]:
        found.append(f"No DRA driver serves {listing(bare)} yet. Install one with the values of this run.")
    return found


def _plan_labels(
    kubectl: Kubectl, seen: Observed, wanted: Mapping[str, NodeMetadata], static: list[str], allow_disruption: bool
) -> Plan:
    """Plan the labels, after a restart of the driver on those of the `static` nodes that have other MIG instances.

    The driver lists the devices only when it starts. It keeps its prepared claims in a checkpoint on the node.
    """
    served = [name for name in static if any(name in driver.pods for driver in seen.gpu_drivers)]
    changed = [name for name in served if _is_repartitioned(kubectl, name, seen, wanted[name])]
    plan = provision.plan_restarts(kubectl, seen.gpu_drivers, changed, "the DRA driver")
    plan.extend(
        labels_and_taints.plan(kubectl, [(seen.nodes[name], wanted[name]) for name in wanted], allow_disruption)
    )
    return plan


def _is_repartitioned(kubectl: Kubectl, name: str, seen: Observed, wanted: NodeMetadata) -> bool:
    if record_of(seen.nodes[name])["support"]:
        return configuration.is_repartitioned(seen.nodes[name], wanted, Sharing())
    try:
        published = slices.devices(kubectl, name)
    except ForbiddenError:
        return False
    instances = {mig.get("uuid") for gpu in seen.matched[name].info["gpus"] for mig in gpu["mig_devices"]}
    return bool(published) and instances != {each.uuid for each in published if each.type == "mig"}
