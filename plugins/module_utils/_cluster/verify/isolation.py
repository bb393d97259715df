"""Choose the test pods that check that a pod gets no GPU without asking for one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ..._node.runtimes import oci_runtime
from ..client import objects
from ..client.kubectl import Object
from ..client.objects import dig, has_labels, name_of
from ..device_plugin.support import Support
from ..nodes.hosts import Host
from .probes import Probe


def probes_for(
    nodes: Mapping[str, Object],
    hosts: Mapping[str, Host | None],
    in_use: Mapping[str, Collection[str]],
    classes: Sequence[Object],
    strict: bool | None,
) -> list[Probe]:
    """Return one for each way to NVIDIA's runtime on each node, unless the user has declined strict allocation.

    `in_use` has the classes with which pods are known to start on each node.
    """
    known = {name: _known(node, hosts.get(name)) for name, node in nodes.items()}
    # A node that no run has described is taken to be like the others.
    usually = any(node.strictness_declined for node in known.values())
    probes = []
    for name, node in nodes.items():
        declined = usually if known[name].strictness_declined is None else known[name].strictness_declined
        if not declined if strict is None else strict:
            handlers = _handlers(node, known[name], hosts.get(name), in_use[name])
            usable = (item for item in classes if item["handler"] in handlers and _reaches(item, node))
            by_handler: dict[str, str | None] = {item["handler"]: name_of(item) for item in usable}
            routes = [*by_handler.values(), *([None] if known[name].nvidia_is_default else [])]
            probes += [Probe(name, None, route, context=False) for route in routes]
    return probes


def _known(node: Object, host: Host | None) -> Support:
    return Support.of_host(host.info) if host else Support.recorded(node)


def _handlers(node: Object, known: Support, host: Host | None, in_use: Collection[str]) -> list[str]:
    """Return the handlers that the node is known to have. A pod with another would never start."""
    if host:
        return [name for name, binary in host.info["runtime"]["handlers"].items() if oci_runtime.is_nvidia(binary)]
    if known.handler:
        return list(objects.CLASSES)
    # Such as a node of a GKE pool. kubelet lists the handlers from version 1.30 on, with containerd 2 or CRI-O.
    listed = [each.get("name") for each in dig(node, "status", "runtimeHandlers", default=[])]
    return [name for name in objects.CLASSES if name in listed or name in in_use]


def _reaches(runtime_class: Object, node: Object) -> bool:
    return has_labels(node, dig(runtime_class, "scheduling", "nodeSelector", default={}))
