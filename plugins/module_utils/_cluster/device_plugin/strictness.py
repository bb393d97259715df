"""See that the device plugin is fit for strict allocation before a node is made strict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._core.errors import Failed, Refused
from ..._node.runtimes.plugin_settings import LACKS_SYS_ADMIN, NEEDED_VALUES, OPT_OUT, USES_ENVVAR
from ..client import objects, status
from ..client.kubectl import Kubectl, Object
from ..nodes import resources
from ..nodes.hosts import listing
from . import plugins
from .plugins import Plugin
from .support import Support

# For each node that the plugin's rollout reaches.
ROLLOUT_SECONDS = 300


def as_wanted(node: Support, asked: bool | None, *, check: bool) -> Support:
    """Return a node of the run as `site` leaves it. In a check, the roles that come first have changed nothing."""
    declined = bool(node.strictness_declined) if asked is None else not asked
    return replace(node, strictness_declined=declined, accepts_variable=declined and (check or node.accepts_variable))


def why_unfit(plugin: Plugin, nodes: Mapping[str, Support]) -> str | None:
    """Return why a plugin would not work on these nodes under strict allocation."""
    if not nodes or plugin.settings().bypasses_toolkit:
        return None
    # A node without a pod of the plugin will get the same config as the others.
    model = next(iter(plugin.pods), "")
    for name, node in nodes.items():
        if _needs_variable(plugin.strategies(name if name in plugin.pods else model), node):
            return USES_ENVVAR
    return None if plugin.has_sys_admin else LACKS_SYS_ADMIN


def _needs_variable(strategies: Sequence[str], node: Support) -> bool:
    others = (each for each in strategies if each != "envvar")
    return "envvar" in strategies and all(node.limit(each) or node.with_any_handler().gap(each) for each in others)


def require_fit(plugin: Plugin, nodes: Mapping[str, Support], install_variable: str) -> None:
    """Raise Refused if a plugin that the run does not replace is unfit for these nodes."""
    if reason := why_unfit(plugin, nodes):
        raise Refused(
            f"The device plugin {plugin} {reason}. Set {install_variable}=true, so that the run changes the plugin "
            f"before the nodes, or give it {NEEDED_VALUES} yourself. Or {OPT_OUT}."
        )


def refuse_unknown_plugins(nodes: Mapping[str, Object], found: Sequence[Plugin]) -> None:
    """Raise Refused if nodes that are about to become strict by default get their GPUs from an unknown plugin."""
    if names := [name for name, node in nodes.items() if resources.of_node(node) and not plugins.on(found, [name])]:
        raise Refused(
            f"GPUs are on offer on {listing(names)}, and no DaemonSet there is known as a device plugin, so it cannot "
            "be told whether strict allocation would take the GPUs from it. If it has "
            f"{NEEDED_VALUES}, set gpu_strict_allocation=true. Or {OPT_OUT}."
        )


def harm(running: Sequence[Plugin], nodes: Mapping[str, Support]) -> str | None:
    """Return what it does to the pods that have GPUs on these nodes when the nodes become strict."""
    for plugin in running:
        if why_unfit(plugin, {name: node for name, node in nodes.items() if name in plugin.pods}) == USES_ENVVAR:
            return (
                f"The device plugin {plugin} uses envvar, so under strict allocation (gpu_strict_allocation) a "
                "container that restarts would lose its GPU"
            )
    return None


def await_plugin(kubectl: Kubectl, nodes: Mapping[str, Support]) -> None:
    """Wait until each of these nodes, which have a plugin, runs a pod of it that is fit for strict allocation."""

    def obstacles() -> dict[str, str]:
        running = plugins.find(kubectl)
        return {name: reason for name in nodes if (reason := _obstacle(running, name, nodes[name]))}

    if nodes and (behind := status.await_rollout(obstacles, len, ROLLOUT_SECONDS)):
        first = min(behind)
        raise Failed(
            f"The device plugin is not ready for strict allocation on {listing(sorted(behind))} after "
            f"{ROLLOUT_SECONDS} s, so the nodes that it serves were not made strict. On {first}, {behind[first]}. "
            "Fix that, and run again."
        )


def _obstacle(running: Sequence[Plugin], name: str, node: Support) -> str | None:
    serving = plugins.on(running, [name])
    for plugin in serving:
        pod = plugin.pods[name]
        # Under the update strategy OnDelete a pod keeps its old settings.
        as_it_runs = replace(plugin, daemon_set={**plugin.daemon_set, "spec": {"template": pod}})
        if reason := why_unfit(as_it_runs, {name: node}):
            return f"the pod {objects.name_of(pod)} has yet to be replaced, and {reason}"
        if not objects.is_ready(pod):
            return f"the pod {objects.name_of(pod)} is not Ready: {status.trouble(pod)}"
    return None if serving else "it has no pod"
