"""Turn the user's choices and the nodes into one configuration of the plugin that works on all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import Refused
from ..._node.runtimes.plugin_settings import LACKS_SYS_ADMIN
from ..client import objects
from ..client.kubectl import Object
from ..nodes import hosts, labels, resources
from ..nodes.hosts import Host
from ..nodes.labels_and_taints import NodeMetadata, parse_taint, record_of
from ..nodes.sharing import Sharing
from . import support
from .charts import Chart, Setup
from .plugins import Plugin
from .support import Support

HAMI_WITH_MIG = (
    "HAMi cannot hand out the MIG instances of {}: it serves only pods that its scheduler has placed, and that takes "
    "none that asks for an instance. Use the plugin nvidia there, or turn MIG off."
)


def setup(
    params: Mapping[str, Any],
    chart: Chart,
    nodes: Mapping[str, Support],
    running: Sequence[Plugin],
    tolerate: Sequence[str],
) -> Setup:
    """Return the set-up. `auto` keeps what a running plugin has, because pods are written for that."""
    # A plugin whose pool is scaled to zero has no pod, and still has its settings.
    served = [(plugin, name) for plugin in running for name in plugin.pods or [""]]
    strict = any(node.accepts_variable is False for node in nodes.values())
    allowed = [each for each in support.BEST_FIRST if not (strict and each == "envvar")]
    in_use = {each for plugin, name in served for each in plugin.strategies(name) if each in allowed}
    asked = [params["strategy"]] if params["strategy"] != "auto" else sorted(in_use, key=support.BEST_FIRST.index)
    partitioned = _partitioned(chart, nodes, running)
    mig_strategy = params["mig_strategy"]
    if mig_strategy == "auto":
        had = {plugin.setting("MIG_STRATEGY", name) or "" for plugin, name in served} & {"single", "mixed"}
        mig_strategy = min(had, default="mixed" if partitioned else "none")
    sharing = Sharing(params["sharing"], params["replicas"], params["rename_shared"], mig_strategy)
    for name, node in partitioned.items():
        sharing.check_node(name, node.mig_profiles, node.mig_uniform)
    spec = chart.plugin_spec(params["chart_version"])
    if asked and in_use.issuperset(asked) and not params["install"]:
        # The plugin stays as it is, so its own release decides.
        spec = support.PluginSpec(new_hooks=any(plugin.needs_new_toolkit(name) for plugin, name in served))
    strategy = support.choose(nodes, asked or [each for each in chart.strategies if each in allowed], spec)
    paths = {key: _common(nodes, key, strategy) for key in ("driver_root", "dev_root", "hook_path")}
    return Setup(
        strategy=strategy,
        sharing=sharing,
        mig_profiles=sorted({profile for node in nodes.values() for profile in node.mig_profiles}),
        strict=strict,
        selinux=any(node.selinux for node in nodes.values()),
        old_runtime=any(node.before(support.GROUPS_IN_SPECS) for node in nodes.values()),
        tolerate=sorted(set(tolerate)),
        mirrors=params["image_mirrors"],
        **{key: path for key, path in paths.items() if path},  # type: ignore[arg-type]
    )


def _partitioned(chart: Chart, nodes: Mapping[str, Support], running: Sequence[Plugin]) -> dict[str, Support]:
    """Return the nodes whose MIG instances a plugin has to offer. Raise Refused if that plugin is HAMi."""
    hamis = set(nodes) if chart.is_hami else {name for plugin in running if plugin.is_hami for name in plugin.pods}
    partitioned = {
        name: node for name, node in nodes.items() if node.in_mig_mode and not (node.mig_by_hami and name in hamis)
    }
    if refused := sorted(hamis.intersection(partitioned)):
        raise Refused(HAMI_WITH_MIG.format(hosts.listing(refused)))
    return partitioned


def why_chart_is_unfit(spec: support.PluginSpec, strategy: str, nodes: Mapping[str, Support]) -> str | None:
    """Return why the chart must not be installed with a strategy that was kept for an older, running plugin."""
    limits = (f"on {name}, {node.spec_limit(spec)}" for name, node in nodes.items() if node.spec_limit(spec))
    return next(limits, None) if strategy in support.CDI_STRATEGIES else None


def _common(nodes: Mapping[str, Support], key: str, strategy: str) -> str | None:
    """Return the path that all nodes share. A plugin has one setting for it, and writes it into its own spec."""
    found = {getattr(node, key): name for name, node in nodes.items() if getattr(node, key)}
    if len(found) > 1 and strategy in support.CDI_STRATEGIES:
        differing = " and ".join(f"{path} on {name}" for path, name in found.items())
        raise Refused(
            f"The strategy {strategy} needs one {key.replace('_', ' ')} on all nodes, and it is {differing}. "
            "Make them alike, or choose volume-mounts."
        )
    return str(next(iter(found))) if len(found) == 1 else None


def node_metadata(
    host: Host, node: Support, chart: Chart, sharing: Sharing, discover: bool, has_workload: bool
) -> NodeMetadata:
    """Return a node's labels and taints. `has_workload` is whether it has that label, perhaps from a time with VMs."""
    own = {labels.WORKLOAD: labels.CONTAINER} if has_workload else {}
    own.update({str(key): labels.text(value) for key, value in (host.labels or {}).items()})
    for key, value in own.items():
        objects.check_pair(key, value, "label")
    found = {**labels.discover(host.info, sharing), **chart.node_labels} if discover and chart.gets_labels else {}
    taints = {(each["key"], each["effect"]): each for each in map(parse_taint, host.taints or [])}
    layout = [sorted(mig["profile"] or "" for mig in gpu["mig_devices"]) for gpu in host.info["gpus"]]
    known = {**vars(node), **({"mig_layout": layout} if node.in_mig_mode else {})}
    return NodeMetadata({**found, **own}, list(taints.values()), known, frozenset(found) - set(own), discover)


def is_repartitioned(node: Object, wanted: NodeMetadata, sharing: Sharing) -> bool:
    """Return whether its MIG devices have changed since the last run, or else are not those that it offers."""
    had, now = record_of(node)["support"], wanted.support
    if had:
        key = "mig_layout" if "mig_layout" in had or not had.get("in_mig_mode") else "mig_profiles"
        return bool(had.get(key) != now.get(key))
    offered = {name.removesuffix(".shared") for name in resources.of_node(node, "capacity")}
    return bool(offered) and not offered.issuperset(map(sharing.resource, now["mig_profiles"]))


def warnings(chosen: Setup, matched: Mapping[str, Host], nodes: Mapping[str, Support]) -> list[str]:
    found = support.exposure(nodes)
    if chosen.sharing.method == "time-slicing":
        found.append(
            "With time-slicing, pods share a GPU's memory without limits, and one's fault can stop the others."
        )
    mixed = [name for name, host in matched.items() if len({gpu["name"] for gpu in host.info["gpus"]}) > 1]
    if mixed:
        found.append(f"{hosts.listing(mixed)}: the GPUs are of several models, and the labels describe the commonest.")
    return found


def disagreements(chosen: Setup, running: Sequence[Plugin], nodes: Mapping[str, Support]) -> list[str]:
    """Return a warning for each way in which a plugin that we do not install differs from the values."""
    found = []
    for plugin in running:
        served = [name for name in plugin.pods if name in nodes]
        used = (plugin.strategies(name) for name in served if plugin.settings(name).tells_strategy)
        if (other := next((each for each in used if chosen.strategy not in each), None)) is not None:
            told = ",".join(other) or "annotations with a prefix of its own"
            found.append(f"The device plugin {plugin} uses {told}, not {chosen.strategy}.")
        if not plugin.has_sys_admin and any(nodes[name].accepts_variable is False for name in served):
            found.append(f"The device plugin {plugin} {LACKS_SYS_ADMIN}.")
        classless = [name for name in served if nodes[name].nvidia_is_default is False]
        if classless and not plugin.spec.get("runtimeClassName"):
            found.append(f"The device plugin {plugin} has no runtime class, so it may not see the driver.")
    return [f"{sentence} Give it the values of this run." for sentence in found]
