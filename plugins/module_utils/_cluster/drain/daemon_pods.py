"""Pause the DaemonSet pods of one node, which a drain leaves running.

A deleted pod comes back at once, and no taint or label keeps off a DaemonSet that tolerates everything. But a pod's
images can be changed, and kubelet stops a container whose definition has changed. With a name that is no valid
reference it starts nothing and asks no registry, after a reboot too. The DaemonSet's controller sees nothing to fix.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from ..._core.errors import Failed, GpuError
from ..._core.names import OWNER
from ..client import placement
from ..client.kubectl import Kubectl, Object
from ..client.objects import (
    container_statuses,
    controller_of,
    dig,
    is_ready,
    labels_of,
    name_of,
    namespace_of,
    qualified_name,
)
from ..device_plugin import plugins
from ..nodes import dra_drivers, resources

# Capitals are not allowed in a repository's name.
IMAGE = f"{OWNER}/PAUSED-FOR-A-DRIVER-UPGRADE"
KINDS = ("initContainers", "containers")


def on(kubectl: Kubectl, node: str) -> Sequence[Object]:
    return kubectl.list("pods", fields=f"spec.nodeName={node}")


def owner(pod: Object) -> str | None:
    """Return its DaemonSet, as namespace/name."""
    found = controller_of(pod)
    return f"{namespace_of(pod)}/{found['name']}" if found.get("kind") == "DaemonSet" else None


def is_live(pod: Object) -> bool:
    return dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def is_leaving(pod: Object) -> bool:
    return bool(dig(pod, "metadata", "deletionTimestamp"))


def is_paused(pod: Object) -> bool:
    # An admission webhook may have put a mirror in front.
    return any(IMAGE.partition("/")[2] in each["image"] for each in pod["spec"]["containers"])


def is_dra_driver(pod: Object) -> bool:
    return bool(dra_drivers.programs(pod["spec"]))


def using_gpus(
    pods: Sequence[Object], seen: Collection[str], claimed: Collection[str], owners: Collection[str] = ()
) -> list[Object]:
    """Return the daemon pods with a GPU.

    The node saw one in the pod UIDs `seen`. The pods `claimed` have a claim from NVIDIA's DRA driver, and the
    DaemonSets `owners` are known to use a GPU.
    """

    def is_known(pod: Object) -> bool:
        return pod["metadata"]["uid"] in seen or qualified_name(pod) in claimed or owner(pod) in owners

    return [
        pod for pod in pods if owner(pod) and is_live(pod) and (is_known(pod) or is_paused(pod) or _shows_gpu_use(pod))
    ]


def _shows_gpu_use(pod: Object) -> bool:
    as_daemon_set = {"metadata": {"name": str(owner(pod)).partition("/")[2]}, "spec": {"template": pod}}
    by_class = "nvidia" in pod["spec"].get("runtimeClassName", "")
    return bool(by_class or resources.held(pod) or plugins.is_plugin(as_daemon_set) or is_dra_driver(pod))


def pause(kubectl: Kubectl, pod: Object, *flags: str) -> None:
    spec = pod["spec"]
    images = {kind: [{"name": each["name"], "image": IMAGE} for each in spec[kind]] for kind in KINDS if spec.get(kind)}
    try:
        kubectl.run("patch", "pod", *_address(pod), f"--patch={json.dumps({'spec': images})}", *flags)
    except GpuError as error:
        if "(NotFound)" not in str(error):
            raise Failed(
                f"The pod {qualified_name(pod)} has to let go of the GPU, and cannot be paused by setting its images "
                f"to {IMAGE}. If an admission policy forbids that name, allow it. {error}"
            ) from error


def replace(kubectl: Kubectl, pod: Object) -> None:
    """Delete a pod. The new one gets its devices anew, and runs its init containers against the new driver."""
    kubectl.run("delete", "pod", *_address(pod), "--ignore-not-found", "--wait=false")


def _address(pod: Object) -> list[str]:
    return [name_of(pod), f"--namespace={namespace_of(pod)}"]


def runs(pod: Object) -> bool:
    """Return whether a container or a sidecar runs. kubelet lets other init containers finish, whatever their image."""
    brief = {each["name"] for each in pod["spec"].get("initContainers", []) if each.get("restartPolicy") != "Always"}
    return any("running" in each.get("state", {}) for each in container_statuses(pod) if each["name"] not in brief)


def has_stopped(pod: Object) -> bool:
    return not any("running" in each.get("state", {}) for each in container_statuses(pod))


def is_stuck(pod: Object) -> bool:
    """Return whether kubelet has met the paused image."""
    return any(dig(each, "state", "waiting", "reason") == "InvalidImageName" for each in container_statuses(pod))


def absent(kubectl: Kubectl, node: Object, pods: Sequence[Object], awaited: Sequence[str]) -> list[str]:
    """Return a phrase for each of these DaemonSets that should have a ready pod on the node, and has none."""
    found = []
    for daemon_set in awaited:
        fresh = [pod for pod in pods if owner(pod) == daemon_set and not is_paused(pod) and not is_leaving(pod)]
        if fresh and not any(map(is_ready, fresh)):
            reasons = (dig(each, "state", "waiting", "reason") for each in container_statuses(fresh[0]))
            reason = next(filter(None, reasons), dig(fresh[0], "status", "phase"))
            found.append(f"the pod {qualified_name(fresh[0])} is not ready ({reason})")
        elif not fresh and _selects(kubectl, daemon_set, node):
            found.append(f"the DaemonSet {daemon_set} has no new pod there")
    return found


def unschedulable(kubectl: Kubectl, node: Object, awaited: Sequence[str]) -> list[str]:
    """Return those of these DaemonSets whose pod for the node asks for a device, and cannot be scheduled."""

    def is_turned_down(pod: Object) -> bool:
        reasons = (each.get("reason") for each in dig(pod, "status", "conditions", default=[]))
        asks = resources.held(pod) or pod["spec"].get("resourceClaims")
        return (
            bool(asks) and "Unschedulable" in reasons and placement.admits(pod["spec"], name_of(node), labels_of(node))
        )

    pods = kubectl.list("pods", fields="spec.nodeName=") if awaited else []
    return sorted({str(owner(pod)) for pod in pods if owner(pod) in awaited and is_turned_down(pod)})


def daemon_set_of(kubectl: Kubectl, daemon_set: str) -> Object | None:
    namespace, _slash, name = daemon_set.partition("/")
    return kubectl.get("daemonset", name, namespace)


def _selects(kubectl: Kubectl, daemon_set: str, node: Object) -> bool:
    item = daemon_set_of(kubectl, daemon_set)
    spec = dig(item, "spec", "template", "spec", default={})
    return item is not None and placement.admits(spec, name_of(node), labels_of(node))
