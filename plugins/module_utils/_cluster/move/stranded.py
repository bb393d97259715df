"""Find the pods that could not be scheduled again once their nodes have moved to the other allocator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ..._core import versions
from ..client import placement
from ..client.kubectl import Kubectl, Object
from ..client.objects import controller_of, dig, is_ready, labels_of, live_pods, name_of, namespace_of, qualified_name
from ..nodes import allocator, resource_claims, resources, slices
from ..nodes.sharing import GPU

# From this release on, the scheduler and kubelet serve a limit from the DeviceClass that has its name.
EXTENDED_RESOURCES_FROM = (1, 36)


def workload_of(pod: Object) -> str:
    """Return a pod's workload as people know it: by its Deployment, and not by the ReplicaSet in between."""
    controller, revision = controller_of(pod), labels_of(pod).get("pod-template-hash")
    if not controller:
        return f"Pod {qualified_name(pod)}"
    kind, name = controller["kind"], controller["name"]
    if kind == "ReplicaSet" and revision:
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    return f"{kind} {namespace_of(pod)}/{name}"


def find(kubectl: Kubectl, nodes: Mapping[str, Object], moving: Collection[str], target: str) -> list[Object]:
    """Return such pods of the `moving` nodes."""
    pods = live_pods(kubectl)
    leaving = [pod for pod in pods if pod["spec"]["nodeName"] in moving]
    if target != allocator.DRA:
        # Whether another node has a device for a claim only the scheduler can tell, which evaluates its selectors.
        claimed = resource_claims.of_pods(kubectl, [pod for pod in leaving if pod["spec"].get("resourceClaims")])
        return [pod for pod in leaving if qualified_name(pod) in claimed]
    limited = [pod for pod in leaving if resources.held(pod)]
    if limited and _serves_limits(kubectl, [nodes[name] for name in moving]):
        limited = [pod for pod in limited if resources.held(pod) != resources.held(pod, GPU) or _is_part(nodes, pod)]
    staying = [node for name, node in nodes.items() if name not in moving and _takes_pods(node)]
    return _without_room(limited, staying, pods)


def _serves_limits(kubectl: Kubectl, nodes: Sequence[Object]) -> bool:
    """Return whether DRA will serve pods that ask for nvidia.com/gpu. The chart's own class asks for that."""
    releases = (versions.find(dig(node, "status", "nodeInfo", "kubeletVersion", default="")) or "0" for node in nodes)
    if any(versions.key(release) < EXTENDED_RESOURCES_FROM for release in releases):
        return False
    # The API server drops the field where the feature is turned off.
    classes = {name_of(each): each["spec"] for each in slices.listed(kubectl, "deviceclasses")}
    return slices.CLASSES["gpu"] not in classes or any(
        each.get("extendedResourceName") == GPU for each in classes.values()
    )


def _is_part(nodes: Mapping[str, Object], pod: Object) -> bool:
    """Return whether nvidia.com/gpu is a MIG device or a share on the pod's node. The class gives whole GPUs only."""
    product = labels_of(nodes[pod["spec"]["nodeName"]]).get(f"{GPU}.product", "")
    return "-MIG-" in product or product.endswith("-SHARED")


def _takes_pods(node: Object) -> bool:
    return is_ready(node) and not dig(node, "spec", "unschedulable")


def _without_room(pods: Sequence[Object], nodes: Sequence[Object], running: Sequence[Object]) -> list[Object]:
    """Place the pods on the free GPUs of these nodes, the largest first, and return those that are left."""
    free = {name_of(node): Counter(resources.of_node(node)) for node in nodes}
    for pod in running:
        free.get(pod["spec"]["nodeName"], Counter()).subtract(_limits(pod))
    left = []
    for pod in sorted(pods, key=resources.held, reverse=True):
        limits = _limits(pod)
        fitting = (
            name_of(node)
            for node in nodes
            if all(free[name_of(node)][resource] >= count for resource, count in limits.items())
            and placement.admits(pod["spec"], name_of(node), labels_of(node))
            and placement.tolerates(pod["spec"], dig(node, "spec", "taints", default=[]))
        )
        if name := next(fitting, None):
            free[name].subtract(limits)
        else:
            left.append(pod)
    return left


def _limits(pod: Object) -> dict[str, int]:
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    names = {name for each in containers for name in dig(each, "resources", "limits", default={})}
    return {name: count for name in names if (count := resources.held(pod, name))}
