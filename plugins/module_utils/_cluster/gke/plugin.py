"""Choose one set-up of the device plugin for all the pools that it serves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._core import names, system
from ..._core.errors import Refused
from ..._node.runtimes.plugin_settings import refuse_strict_envvar
from ..client import owned
from ..client.kubectl import Kubectl, Object
from ..client.objects import has_labels, labels_of, name_of
from ..device_plugin import configuration
from ..device_plugin.charts import CHARTS, EVERY_TAINT, HAMI_NODES, Chart, Setup
from ..device_plugin.plugins import Plugin
from ..device_plugin.release import Release
from ..device_plugin.support import Support
from ..nodes import dra_drivers
from .components import Live
from .pool import PARTITION, POOL, SERVED, Pool


@dataclass(frozen=True)
class Choice:
    setup: Setup
    own: dict[str, Support]
    """These are the pool's nodes, as this run leaves them."""
    others: dict[str, Support]
    """These are the nodes of the other pools."""

    @property
    def nodes(self) -> dict[str, Support]:
        return {**self.own, **self.others}


def default(pool: Pool, live: Live, found: Sequence[Plugin], namespace: str) -> str:
    """Return the plugin that `auto` stands for. That is HAMi, unless MIG instances have to be offered."""
    if live.partitions(pool):
        return "nvidia"
    if any(each.is_hami for each in found):
        return "hami"
    others = {labels_of(item)[owned.POOL_LABEL] for item in live.items} - {pool.name}
    installed = any(each.is_from(CHARTS["nvidia"].name, namespace) for each in found)
    return "nvidia" if installed or any(map(live.is_partitioned, others)) else "hami"


def rivals(running: Sequence[Plugin], release: Release, install: bool) -> list[str]:
    """Return a fault for each rival. Without an install the user's own plugin is the one meant, but GKE's never is."""
    return [
        f"The device plugin {plugin} runs on the pool, and two would hand out the same GPUs."
        + (" Uninstall its release first." if plugin.is_hami and not release.chart.is_hami else "")
        for plugin in running
        if "addonmanager.kubernetes.io/mode" in labels_of(plugin.daemon_set)
        or name_of(plugin.daemon_set).startswith("nvidia-gpu-device-plugin")
        or (install and not plugin.is_from(release.name, release.namespace))
    ]


def dra_rivals(kubectl: Kubectl, pool: Pool) -> list[str]:
    return [
        f"The DRA driver {driver} runs on the pool, and a device plugin would hand out the same GPUs."
        for driver in dra_drivers.find(kubectl)
        if driver.serves_gpus and set(driver.pods) & set(pool.node_names)
    ]


def choose(params: dict[str, Any], release: Release, pool: Pool, live: Live, found: Sequence[Plugin]) -> Choice:
    if release.chart.is_hami and live.partitions(pool):
        raise Refused(configuration.HAMI_WITH_MIG.format(f"the pool {pool.name}"))
    own = {
        name_of(node): _support(node, ["--strict" if params["strict_allocation"] else "--no-strict"])
        for node in pool.nodes
    }
    selector = {**SERVED, **release.chart.node_labels}
    served = (node for node in pool.cluster if has_labels(node, selector) and name_of(node) not in own)
    beside_hami = not release.chart.is_hami and any(each.is_hami for each in found)
    if beside_hami:
        served = (node for node in served if not has_labels(node, HAMI_NODES))
    others = {name_of(node): _support(node, live.flags(labels_of(node).get(POOL, ""))) for node in served}
    nodes = {**own, **others}
    ruling = [each for each in found if each.is_from(release.name, release.namespace) or set(nodes) & set(each.pods)]
    setup = replace(_setup(params, release.chart, nodes, ruling), beside_hami=beside_hami)
    by_mounts = setup.strategy == "volume-mounts"
    return Choice(setup, {name: replace(node, accepts_mounts=by_mounts) for name, node in own.items()}, others)


def _support(node: Object, flags: Sequence[str]) -> Support:
    """Return the node as gpu-node leaves it with these flags."""
    profile = labels_of(node).get(PARTITION)
    known = {
        "nvidia_is_default": False,
        "accepts_variable": "--strict" not in flags,
        "strictness_declined": "--no-strict" in flags,
        "accepts_mounts": "--strategy=volume-mounts" in flags,
        "in_mig_mode": bool(profile),
        "mig_profiles": [profile] if profile else [],
    }
    return Support.of_node(node, known)


def _setup(params: dict[str, Any], chart: Chart, nodes: dict[str, Support], running: Sequence[Plugin]) -> Setup:
    if params["strict_allocation"]:
        # An empty pool has no node to say so.
        nodes = {**nodes, "": Support(accepts_variable=False)}
    elif chart.is_hami and all(node.accepts_variable for node in nodes.values()):
        # The only set-up that is known to have run on COS.
        chart = replace(chart, strategies=("envvar",))
    setup = configuration.setup(params, chart, nodes, running, [EVERY_TAINT])
    refuse_strict_envvar(setup.strategy, params["strict_allocation"])
    return replace(
        setup,
        driver_root=system.COS_DRIVER_ROOT,
        hook_path=names.COS_HOOK,
        strict=setup.strict or params["strict_allocation"],
        selector=SERVED,
        hami_home=system.COS_DRIVER_ROOT,
    )
