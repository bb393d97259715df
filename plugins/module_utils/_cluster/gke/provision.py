"""Run the gke_cos_pool module."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..client import objects, owned
from ..client.kubectl import Kubectl, before_any_change
from ..device_plugin import configuration, gitops, guards, plugins, previous_run, strictness, support
from ..device_plugin.charts import CHARTS, Values
from ..device_plugin.plugins import GKE_OPT_OUT, Plugin
from ..device_plugin.release import Release
from ..device_plugin.support import Support
from ..nodes.labels import MPS, PRESENT
from . import components, manifests, plugin, rollout
from .pool import Pool

PLUGINS = ("hami", "nvidia")
NAMESPACE = "gpu-node"


# A plan, and what has to happen after it before the next one may begin.
Phase = tuple[Plan, Callable[[], None]]


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    with before_any_change("\n"):
        phases = _plan(params)
    done = Plan()
    for plan, wait in phases:
        if not check:
            plan.apply()
            wait()
        done.extend(plan)
    return done.report()


def _plan(asked: dict[str, Any]) -> list[Phase]:
    name = asked["pool"]
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise Refused(f"{name!r} is not a pool's name, which has up to 40 lower-case letters, digits and hyphens.")
    kubectl = Kubectl.of(asked)
    pool, live = Pool(name, kubectl.list("nodes"), {}), components.Live(owned.of_pools(kubectl))
    params = previous_run.complete(asked, live.settings(name))
    params["namespace"] = params["namespace"] or NAMESPACE
    found = plugins.find(kubectl)
    if params["state"] == "present":
        return _plan_set_up(params, kubectl, pool, live, found, take_over=bool(asked["take_over"]))
    releases = [_release(kubectl, {**params, "plugin": key}, found) for key in PLUGINS]
    every = [each or Release.of(kubectl, CHARTS[key], params) for key, each in zip(PLUGINS, releases)]
    unique = list({each.name: each for each in every}.values())
    return [(components.plan_removal(kubectl, pool, live, unique, params["allow_disruption"]), lambda: None)]


def _release(kubectl: Kubectl, params: dict[str, Any], found: Sequence[Plugin]) -> Release | None:
    return previous_run.find_release(kubectl, params, [each for each in found if each.selects_pools])


def _plan_set_up(
    asked: dict[str, Any],
    kubectl: Kubectl,
    pool: Pool,
    live: components.Live,
    found: Sequence[Plugin],
    *,
    take_over: bool,
) -> list[Phase]:
    install, allowed = asked["install"], asked["allow_disruption"]
    pools_own = previous_run.complete(asked, components.DEFAULTS, {"strict_allocation": True})
    is_auto = pools_own["plugin"] == "auto"
    key = plugin.default(pool, live, found, asked["namespace"]) if is_auto else pools_own["plugin"]
    ours = _release(kubectl, {**pools_own, "plugin": key}, found)
    shared = {} if key == "hami" else previous_run.common_sharing(plugins.on(found, pool.node_names), {})
    pools_own = previous_run.complete(
        pools_own, previous_run.of_release(ours) if ours else shared, previous_run.DEFAULTS
    )
    # Taking over a handler holds for later boots. Taking over a release is for this run only.
    params = {**pools_own, "plugin": key, "take_over": take_over}
    release = Release.of(kubectl, CHARTS[key], params)
    mps = {MPS: "true"} if params["sharing"] == "mps" else {}
    pool = replace(pool, labels={GKE_OPT_OUT: "true", **release.chart.node_labels, PRESENT: "true", **mps})
    running = plugins.on(found, pool.node_names)
    command = pool.command(kubectl.context or kubectl.run("config", "current-context", allowed=(0, 1)).out.strip())
    rivals = plugin.rivals(running, release, install) + (plugin.dra_rivals(kubectl, pool) if install else [])
    if faults := pool.faults(params["allow_empty"]) + rivals:
        raise Refused("\n".join([*faults, "This makes a pool that works:", command]))

    choice = plugin.choose(params, release, pool, live, found)
    params["helm_values"] = previous_run.users_values(params, ours, release.chart, choice.setup)
    strategy, values = choice.setup.strategy, release.chart.values(choice.setup, params["helm_values"])
    release = release.recording(params)
    if install:
        plugins.refuse_rivals(found, choice.nodes, release.name, release.namespace)
    strict = choice.own if params["strict_allocation"] else {}
    if params["strict_allocation"] and not install:
        # A pool without nodes has no pod of the plugin that its first node will get.
        coming = [each for each in found if each.is_from(release.name, release.namespace)]
        for each in running if pool.nodes else coming:
            strictness.require_fit(each, strict or {"": Support()}, "gke_cos_install")
    tightening = {} if live.strictness(pool.name) else strict
    guards.require_idle(kubectl, pool.node_names, strictness.harm(running, tightening), allowed)

    wanted = components.choose(kubectl, pool, live, strategy, pools_own)
    # A node that is strict before its plugin is fit for that would take the GPUs from the plugin.
    waiting = {name: node for name, node in tightening.items() if plugins.on(running, [name])}
    plugin_first = bool(waiting)
    first = components.plan_apply(kubectl, release.namespace, wanted.before_strictness() if plugin_first else wanted)
    first.warnings += wanted.warnings + configuration.warnings(choice.setup, {}, choice.own)
    first.result.update(
        plugin=key,
        driver=wanted.driver,
        gcloud=command,
        nodes=pool.node_names,
        strategy=strategy,
        runtime_class=support.workload_class(list(choice.nodes.values()), [strategy]),
        has_plugin=bool(running or install),
        plugin_changed=False,
        strict_allocation=params["strict_allocation"],
        first_device="0:0" if live.partitions(pool) else "0",
        namespace=release.namespace,
        python_image=manifests.choose_images(params["images"], params["image_mirrors"])["python"],
        helm_values=values,
    )
    if params["return_files"]:
        first.result["files"] = _files(pool, release, wanted, values)
    if install:
        chart = guards.plan_release(release, values, strategy, choice.nodes, choice.others, allowed)
    else:
        chart = Plan(warnings=configuration.disagreements(choice.setup, running, choice.nodes))
    last = Plan()
    if plugin_first:
        last.add("make the pool's nodes strict", partial(owned.apply, kubectl, wanted.agent))
    roll_out = partial(_roll_out, kubectl, pool, wanted, params)
    return [
        (first, roll_out),
        (chart, partial(strictness.await_plugin, kubectl, waiting)),
        (last, roll_out if plugin_first else lambda: None),
        (components.plan_sweep(kubectl, pool, release.namespace, wanted, live), lambda: None),
    ]


def _roll_out(kubectl: Kubectl, pool: Pool, wanted: components.Wanted, params: dict[str, Any]) -> None:
    seconds = params["timeout"] * (len(pool.nodes) + 1)
    consent = rollout.disruption_allowed(kubectl, pool.name, params["namespace"], seconds)
    with consent if params["allow_disruption"] else nullcontext():
        rollout.wait(kubectl, pool.name, wanted.agent, wanted.installer, params["timeout"])


def _files(pool: Pool, release: Release, wanted: components.Wanted, values: Values) -> dict[str, str]:
    items = [objects.namespace(release.namespace), objects.runtime_class(objects.CDI_CLASS), *wanted.items]
    return {f"manifests/{pool.name}.yaml": gitops.manifest(items), **gitops.values_file(release, values)}
