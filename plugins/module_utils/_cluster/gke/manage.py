"""One run of the gke_cos_pool module."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..._node.host.errors import NodeError
from ..._node.host.plan import Plan
from .. import design, gitops, guards, objects, owned, plugins, support
from ..charts import CHARTS, Values
from ..helm import Release
from ..kubectl import Kubectl
from ..labels import MPS, PRESENT
from . import parts, plugin, removal, rollout
from .pool import OPT_OUT, Pool

PLUGINS = ("hami", "nvidia")
NAMESPACE = "gpu-node"


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    try:
        plans = _plan(params)
    except NodeError as error:
        raise NodeError(f"{error}\nNothing in the cluster was changed.") from None
    objects_plan, wait, later = plans
    if not check:
        objects_plan.apply()
        wait()
        later.apply()
    objects_plan.extend(later)
    return objects_plan.report()


def _plan(params: dict[str, Any]) -> tuple[Plan, Callable[[], None], Plan]:
    """What comes first, how to wait for the nodes, and what needs them Ready."""
    name = params["pool"]
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise NodeError(f"{name!r} is not a pool's name, which has up to 40 lower-case letters, digits and hyphens.")
    params = {**params, "namespace": params["namespace"] or NAMESPACE}
    kubectl = Kubectl.of(params)
    pool = Pool(name, kubectl.list("nodes"), {})
    if params["state"] == "present":
        return _plan_set_up(params, kubectl, pool)
    releases = {each.name: each for each in (Release.of(kubectl, CHARTS[key], params) for key in PLUGINS)}
    return removal.plan(kubectl, pool, list(releases.values()), params["allow_disruption"]), lambda: None, Plan()


def _plan_set_up(params: dict[str, Any], kubectl: Kubectl, pool: Pool) -> tuple[Plan, Callable[[], None], Plan]:
    install, allowed = params["install"], params["allow_disruption"]
    found, live = plugins.find(kubectl), parts.Live(owned.of_pools(kubectl))
    if params["plugin"] == "auto":
        params = {**params, "plugin": plugin.default(pool, live, found, params["namespace"])}
    release = Release.of(kubectl, CHARTS[params["plugin"]], params)
    mps = {MPS: "true"} if params["sharing"] == "mps" else {}
    pool = replace(pool, labels={OPT_OUT: "true", **release.chart.node_labels, PRESENT: "true", **mps})
    running = plugins.on(found, pool.node_names)
    command = pool.command(kubectl.context or kubectl.run("config", "current-context", allowed=(0, 1)).out.strip())
    if faults := pool.faults(params["allow_empty"]) + plugin.rivals(running, release, install):
        raise NodeError("\n".join([*faults, "This makes a pool that works:", command]))

    if params["strict_allocation"] is None:
        # Unset leaves the nodes as they are, and the plugin's values have to go on agreeing with them.
        params = {**params, "strict_allocation": live.strictness(pool.name)}
    choice = plugin.choose(params, release, pool, live, found)
    strategy, values = choice.setup.strategy, release.chart.values(choice.setup, params["helm_values"])
    if install:
        plugins.refuse_rivals(found, choice.nodes, release.name, release.namespace)
    if params["strict_allocation"] and not live.strictness(pool.name):
        harm = guards.harm_of_strictness(running, choice.own, install)
        guards.require_idle(kubectl, pool.node_names, None if allowed else harm)

    wanted = parts.choose(kubectl, pool, live, strategy, params)
    first = parts.plan_apply(kubectl, release.namespace, wanted)
    first.warnings += wanted.warnings + pool.warnings() + design.warnings(choice.setup, {}, choice.own)
    first.result.update(
        plugin=params["plugin"],
        driver=wanted.driver,
        gcloud=command,
        nodes=pool.node_names,
        strategy=strategy,
        runtime_class=support.workload_class(list(choice.nodes.values()), [strategy]),
        has_plugin=bool(running or install),
        helm_values=values,
    )
    if params["return_files"]:
        first.result["files"] = _files(pool, release, wanted, values)

    later = parts.plan_sweep(kubectl, pool, release.namespace, wanted, live)
    if install:
        later.extend(guards.plan_release(release, values, strategy, choice.nodes, choice.others, allowed))
    else:
        later.warnings += design.disagreements(choice.setup, running, choice.nodes)
    return first, partial(rollout.wait, kubectl, pool.name, wanted.agent, wanted.installer, params["timeout"]), later


def _files(pool: Pool, release: Release, wanted: parts.Wanted, values: Values) -> dict[str, str]:
    items = [objects.namespace(release.namespace), objects.runtime_class(objects.CDI_CLASS), *wanted.items]
    return {f"manifests/{pool.name}.yaml": gitops.manifest(items), **gitops.values_file(release, values)}
