"""Hand a drained node's GPUs to one allocator. The other has left, with all that it gave out, before that one comes.

Each step rests on what the cluster shows, so a run that was cut off anywhere is finished, or undone, by the next.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..._core import wait
from ..._core.errors import Failed, Refused
from ..._core.names import OWNER
from ..client import placement, status
from ..client.kubectl import Kubectl, Object
from ..client.objects import controller_of, dig, is_ready, live_pods, qualified_name
from ..device_plugin import plugins
from ..drain import claim, daemon_pods, eviction
from ..nodes import allocator, dra_drivers, resource_claims, resources, slices
from ..nodes.allocator import DEVICE_PLUGIN, DRA, NEITHER
from ..nodes.hosts import listing
from .stranded import workload_of

TITLES = {DEVICE_PLUGIN: "the device plugin", DRA: "the DRA driver"}
# Only the DRA driver can release a claim. This keeps DaemonSets from making new ones while it is still there.
TAINT = {"key": f"{OWNER}/leaving-dra", "effect": "NoSchedule"}


def other(target: str) -> str:
    return DEVICE_PLUGIN if target == DRA else DRA


def _given_out(kubectl: Kubectl, by: str, node: str | None = None) -> list[Object]:
    """Return the pods that have something from an allocator. Admin access and channels have to be released too."""
    pods = live_pods(kubectl, node)
    if by == DEVICE_PLUGIN:
        return [pod for pod in pods if resources.held(pod)]
    claimed = resource_claims.of_pods(kubectl, pods, node)
    return [pod for pod in pods if qualified_name(pod) in claimed]


def refuse_immovable(kubectl: Kubectl, nodes: Collection[str], target: str) -> None:
    """Raise Refused for the pods that have a GPU and that neither a drain nor a move can take off these nodes."""
    for pod in _given_out(kubectl, other(target)):
        kind, node = controller_of(pod).get("kind"), pod["spec"]["nodeName"]
        if node in nodes and kind == "Node":
            raise Refused(f"The static pod {qualified_name(pod)} holds a GPU. Remove its manifest from {node} first.")
        if node in nodes and kind == "DaemonSet" and target != DRA and placement.tolerates(pod["spec"], [TAINT]):
            raise Refused(
                f"The {workload_of(pod)} claims a GPU on {node} and tolerates every taint, so its pod would be there "
                "when the DRA driver leaves, and could never release the claim. Take it off the node first."
            )


@dataclass
class Switch:
    kubectl: Kubectl
    name: str
    run: claim.Run
    timeout: int
    changes: list[str] = field(default_factory=list)

    def node(self) -> Object:
        found = self.kubectl.get("node", self.name)
        if found is None:
            raise Failed(f"The node {self.name} has left the cluster.")
        return found

    def to(self, target: str) -> None:
        has, leaving = allocator.of(self.node()), other(target)
        if has != target:
            if has == DRA:
                self._patch(partial(_taint, wanted=True), f"keep DaemonSets with claims off {self.name}")
                claiming = _given_out(self.kubectl, DRA, self.name)
                self._await(partial(self._holders_left, DRA), "the claims of its pods are not released")
                eviction.outwait_vanished(claiming, [])
            self._patch(partial(allocator.patch, allocator=NEITHER), f"take {self.name} from {TITLES[leaving]}")
            self._await(partial(self._remains, leaving), f"the node is not rid of {TITLES[leaving]}")
            self._await(partial(self._holders_left, leaving), "its pods do not let go of their GPUs")
        self._patch(partial(_taint, wanted=False), f"let DaemonSets onto {self.name} again")
        self._patch(partial(allocator.patch, allocator=target), f"give {self.name} to {TITLES[target]}")
        self._await(partial(self._lacks, target), f"no GPU is offered by {TITLES[target]}")

    def _patch(self, make_patch: Callable[[Object], Object], change: str) -> None:
        def guarded(node: Object) -> Object:
            patch = make_patch(node)
            if patch and not (claim.held(node, self.run) and claim.is_cordoned(node)):
                raise Failed(f"The node {self.name} is in service, so its GPUs are not handed over. Drain it first.")
            return patch

        if claim.send(self.kubectl, self.node(), guarded):
            self.changes.append(change)

    def _await(self, obstacles: Callable[[], list[str]], trouble: str) -> None:
        if left := wait.until_clear(obstacles, self.timeout, status.POLL_SECONDS):
            raise Failed(f"After {self.timeout} s on {self.name}, {trouble}: {'; '.join(left)}.")

    def _holders_left(self, leaving: str) -> list[str]:
        """Delete the DaemonSet pods that have a GPU, which a drain leaves, and return a phrase for what is left."""
        pods = _given_out(self.kubectl, leaving, self.name)
        for pod in pods:
            if daemon_pods.owner(pod) and not daemon_pods.is_leaving(pod):
                self.changes.append(f"delete {qualified_name(pod)}")
                daemon_pods.replace(self.kubectl, pod)
        return [f"it still has {listing([*map(qualified_name, pods)])}"] if pods else []

    def _pods(self, which: str) -> Sequence[Object]:
        pods = live_pods(self.kubectl, self.name)
        if which == DRA:
            return [pod for pod in pods if dra_drivers.GPUS in dra_drivers.programs(pod["spec"])]
        return [pod for pod in pods if plugins.is_plugin({"metadata": pod["metadata"], "spec": {"template": pod}})]

    def _offers(self, which: str) -> bool:
        return bool(slices.devices(self.kubectl, self.name) if which == DRA else resources.of_node(self.node()))

    def _remains(self, leaving: str) -> list[str]:
        if pods := self._pods(leaving):
            return [f"its pod {qualified_name(pod)} is still there" for pod in pods]
        # kubelet would delete them too, but only after half a minute.
        if leaving == DRA and slices.of_driver(self.kubectl, self.name):
            slices.delete(self.kubectl, self.name)
        return ["the node still offers its GPUs"] if self._offers(leaving) else []

    def _lacks(self, target: str) -> list[str]:
        pods = [pod for pod in self._pods(target) if not daemon_pods.is_leaving(pod)]
        if not pods:
            return ["it has no pod there, so check its node selector and tolerations"]
        if not any(map(is_ready, pods)):
            return [f"its pod {qualified_name(pods[0])} is not ready ({status.trouble(pods[0])})"]
        return [] if self._offers(target) else [f"its pod {qualified_name(pods[0])} runs, so read that pod's log"]


def _taint(node: Object, wanted: bool) -> Object:
    taints = dig(node, "spec", "taints", default=[])
    others = [each for each in taints if each["key"] != TAINT["key"]]
    if (others != taints) == wanted:
        return {}
    return {"metadata": {}, "spec": {"taints": [*others, TAINT] if wanted else others}}
