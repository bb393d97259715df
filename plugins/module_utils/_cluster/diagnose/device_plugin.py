"""Find the faults of the device plugin on a node."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.errors import Refused
from ..._core.finding import WARNING, Finding
from ..._node.runtimes import oci_runtime
from ..._node.runtimes.plugin_settings import CDI_PREFIX, LACKS_SYS_ADMIN
from ..client import objects, status
from ..client.kubectl import Object
from ..client.objects import name_of, namespace_of
from ..device_plugin import configuration, plugins, support
from ..device_plugin.plugins import Plugin
from ..device_plugin.support import Support
from ..nodes import resources
from ..nodes.hosts import Host, listing
from ..nodes.sharing import Sharing
from .cluster import CHECK, ON_THE_NODE, Cluster


def faults(host: Host, node: Object, cluster: Cluster) -> Iterator[Finding]:
    name = name_of(node)
    running = plugins.on(cluster.plugins, [name])
    if len(running) > 1:
        message = "Two device plugins hand out this node's GPUs."
        yield Finding("plugin-twice", CHECK, message, [f"{each} has a pod here" for each in running], "Remove one.")
    for plugin in running:
        yield from _strategies(host, node, plugin, cluster)
    if resources.of_node(node):
        return
    unknown = [each for each in cluster.plugins if each.spec.get("runtimeClassName") not in (None, *cluster.classes)]
    if running:
        yield _offers_nothing(host, running[0], running[0].pods[name], cluster)
    elif unknown:
        message = "The device plugin gets no pod, because its RuntimeClass does not exist."
        evidence = [f"{each} asks for {each.spec['runtimeClassName']}" for each in unknown]
        advice = "Create that class. Given the cluster, the site playbook makes nvidia and nvidia-cdi."
        yield Finding("runtimeclass-missing", CHECK, message, evidence, advice)
    else:
        yield Finding(
            "plugin-absent",
            CHECK,
            "No device plugin has a pod on this node, so it offers no nvidia.com/gpu.",
            [f"{each} has none here" for each in cluster.plugins] or ["The cluster has no NVIDIA device plugin"],
            "Check the plugin's node selector and tolerations, or set nvidia_kubernetes_install.",
            severity=WARNING,
        )


def _binary(host: Host, plugin: Plugin, cluster: Cluster) -> str:
    """Return the runtime that starts the plugin's own pod."""
    runtime = host.info["runtime"]
    handler = cluster.classes.get(plugin.spec.get("runtimeClassName", ""), runtime["default_handler"])
    return str(runtime["handlers"].get(handler, ""))


def _offers_nothing(host: Host, plugin: Plugin, pod: Object, cluster: Cluster) -> Finding:
    state = f"Its pod {name_of(pod)} " + ("is Ready" if objects.is_ready(pod) else f"is not: {status.trouble(pod)}")
    if not plugin.spec.get("runtimeClassName") and not oci_runtime.is_nvidia(_binary(host, plugin, cluster)):
        return Finding(
            "default-runtime-runc",
            CHECK,
            f"The device plugin {plugin} runs without NVIDIA's runtime, so it cannot load NVML.",
            [f"It has no class, and the default handler is {host.info['runtime']['default_handler']}", state],
            "Give it `runtimeClassName: nvidia`, or set nvidia_runtime_default_handler.",
            follows=ON_THE_NODE,
        )
    message = f"The device plugin {plugin} offers no GPU on this node."
    advice = f"`kubectl logs --namespace {namespace_of(pod)} {name_of(pod)}` says why."
    causes = (*ON_THE_NODE, "runtimeclass-handler-missing")
    return Finding("plugin-offers-nothing", CHECK, message, [state], advice, follows=causes)


def _reads_annotations(host: Host, prefix: str) -> bool:
    """Return whether nvidia-cdi is another's handler, such as the Operator's, that gets annotations with the prefix."""
    runtime = host.info["runtime"]
    is_ours = support.is_our_wrapper(runtime["handlers"].get(objects.CDI_CLASS, ""))
    return not is_ours and support.passes(runtime["container_annotations"], prefix)


def _why_mig_is_unserved(name: str, node: Support, plugin: Plugin) -> str | None:
    if plugin.is_hami:
        return configuration.HAMI_WITH_MIG.format(name) if node.in_mig_mode and not node.mig_by_hami else None
    if node.in_mig_mode and plugin.setting("MIG_STRATEGY", name) == "mixed":
        try:
            Sharing(mig_strategy="mixed").check_node(name, node.mig_profiles, node.mig_uniform)
        except Refused as error:
            return str(error)
    return None


def _strategies(host: Host, node: Object, plugin: Plugin, cluster: Cluster) -> Iterator[Finding]:
    """Yield the faults of a plugin's strategies, of which one must work. Anybody's handlers will do for that."""
    name = name_of(node)
    known = Support.of_node(node, vars(Support.of_host(host.info))).with_any_handler()
    if plugin.settings().bypasses_toolkit:
        return
    if known.accepts_variable is False and not plugin.has_sys_admin:
        message = f"The device plugin {LACKS_SYS_ADMIN}."
        evidence = [f"{plugin} is not privileged, and the node ignores NVIDIA_VISIBLE_DEVICES in such a pod"]
        advice = (
            "Add that capability to its securityContext, or run the site playbook with gpu_strict_allocation=false."
        )
        yield Finding("plugin-strategy-mismatch", CHECK, message, evidence, advice, follows=ON_THE_NODE)
        return
    if unserved := _why_mig_is_unserved(name, known, plugin):
        message = "The device plugin cannot serve this node's MIG instances."
        evidence = [f"{plugin} has a pod here", f"The node has {listing(known.mig_profiles) or 'no instances'}"]
        yield Finding("plugin-strategy-mismatch", CHECK, message, evidence, unserved, follows=ON_THE_NODE)
        return
    if not plugin.settings(name).tells_strategy:
        return
    strategies = [each for each in plugin.strategies(name) if each in support.BEST_FIRST]
    reasons = [known.limit(each) or known.gap(each) for each in strategies]
    by_cdi = bool(set(strategies) & set(support.CDI_STRATEGIES))
    if by_cdi and (fatal := known.spec_limit(support.PluginSpec(new_hooks=plugin.needs_new_toolkit(name)))):
        # A hook that fails stops the container, whatever other strategy the plugin has.
        reasons = [fatal]
    prefix = plugin.settings(name).annotation_prefix
    if prefix and prefix != CDI_PREFIX and _reads_annotations(host, prefix):
        return
    by_ids = strategies and not by_cdi
    evidence = [f"{plugin} has the strategy {','.join(strategies)}"]
    if strategies and all(reasons) and known.runtime != "docker":
        message = "The device plugin passes GPUs in a way that this node does not understand, so pods get none."
        advice = "Follow the evidence, or give the plugin another DEVICE_LIST_STRATEGY."
        yield Finding(
            "plugin-strategy-mismatch", CHECK, message, [*evidence, *map(str, reasons)], advice, follows=ON_THE_NODE
        )
    elif by_ids and (kind := host.info.get("kinds_without_gpus", {}).get(_binary(host, plugin, cluster))):
        message = f"The device plugin passes bare GPU ids, which this node looks for under {kind} and cannot resolve."
        advice = "Give the plugin the strategy cdi-cri, or run the site playbook with nvidia_runtime_take_over=true."
        evidence.append(f"{_binary(host, plugin, cluster)} has that default kind, which has no entry for each GPU")
        yield Finding("cdi-kind-mismatch", CHECK, message, evidence, advice, follows=("cdi",))
