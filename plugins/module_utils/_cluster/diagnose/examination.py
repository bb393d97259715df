"""Find where a cluster disagrees with a node. Nothing is changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..._core.errors import GpuError
from ..._core.finding import ERROR, WARNING, Finding, clean, site
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import has_labels, name_of
from ..device_plugin import plugins
from ..nodes import allocator, hosts, labels
from ..nodes.hosts import Host, listing
from . import device_plugin, dra
from .cluster import CHECK, Cluster


def this_node(params: dict[str, Any], describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the findings for the node that this runs on. `describe` returns what kubernetes_node_info does."""
    try:
        info = describe()
    except GpuError as error:
        return _unchecked(error)
    return run({**params, "context": None, "nodes": [{"host": info["names"][0], "info": info}]})[info["names"][0]]


def run(params: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the findings by host. They still have to be folded under those of the node."""
    asked = [Host.of(entry) for entry in params["nodes"]]
    try:
        cluster = Cluster.read(Kubectl.of(params))
    except GpuError as error:
        return {host.name: _unchecked(error) for host in asked}
    return {host.name: of_host(host, cluster) for host in asked}


def _unchecked(error: GpuError) -> dict[str, Any]:
    return {"findings": [], "checked": [], "unchecked": [{"check": CHECK, "reason": clean(str(error))}]}


def of_host(host: Host, cluster: Cluster) -> dict[str, Any]:
    found: list[Finding] = []
    if host.info["kubelet"] or host.node_name:
        try:
            node = hosts.node_of(host, cluster.nodes)
        except GpuError as error:
            return _unchecked(error)
        if not labels.is_for_machines(node):
            found = [*_classes(host, node, cluster), *_allocator(host, node, cluster)]
    return {"findings": [each.plain() for each in found], "checked": [CHECK], "unchecked": []}


def _allocator(host: Host, node: Object, cluster: Cluster) -> Iterator[Finding]:
    """Yield the faults of whatever is to hand out the node's GPUs."""
    name = name_of(node)
    if offer := cluster.dra.serving(node, [plugin.spec for plugin in cluster.plugins]):
        yield from dra.faults(host, node, offer, cluster)
        return
    if allocator.of(node) == allocator.NEITHER:
        yield Finding(
            "allocator-move-interrupted",
            CHECK,
            "A move between the device plugin and DRA has not ended, so neither is meant to serve this node.",
            [f"The node has the label {allocator.LABEL}={allocator.NEITHER}"],
            "Unless that move is still running, run `upgrade` again with the same nvidia_kubernetes_plugin.",
        )
    else:
        yield from device_plugin.faults(host, node, cluster)
    yield from dra.leftovers(cluster.dra.on(name))


def _classes(host: Host, node: Object, cluster: Cluster) -> Iterator[Finding]:
    handlers = host.info["runtime"]["handlers"]
    used = {plugin.spec.get("runtimeClassName") for plugin in plugins.on(cluster.plugins, [name_of(node)])}
    # K3s makes a class for each runtime that it could ever detect, so only those in use or of ours count.
    lacking = [
        name
        for name, handler in cluster.classes.items()
        if (name in used or handler in objects.CLASSES)
        and handler not in handlers
        and has_labels(node, cluster.selectors[name])
    ]
    if lacking:
        ours = all(cluster.classes[name] in objects.CLASSES for name in lacking)
        yield Finding(
            "runtimeclass-handler-missing",
            CHECK,
            f"Pods of the RuntimeClass {listing(lacking)} cannot start here: the runtime lacks its handler.",
            [
                *(f"{name} asks for {cluster.classes[name]}" for name in lacking),
                f"The node has {listing(list(handlers))}",
            ],
            "" if ours else "Add that handler, or give the device plugin another class.",
            site() if ours else None,
            ERROR if used.intersection(lacking) else WARNING,
            ("runtime",),
        )
