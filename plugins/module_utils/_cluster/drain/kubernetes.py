"""Run the gpu_drain module, which takes a cluster's node through the states of an upgrade or a repair."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._core import wait
from ..._core.errors import Failed, Refused
from ..client import status
from ..client.kubectl import UNREACHABLE, Kubectl, Object
from ..client.objects import is_ready, labels_of, name_of, namespace_of, qualified_name
from ..nodes import allocator, hosts, labels, resource_claims, resources
from ..nodes.hosts import Host, listing
from ..nodes.labels_and_taints import record_of
from . import claim, daemon_pods, eviction
from .daemon_pods import owner
from .dra_pods import DraPods

# A container that was being created when its pod was paused still starts, and is stopped within this time.
SETTLE_SECONDS = 10
# The scheduler tries a pod again within 10 seconds of a change in what its node offers.
SCHEDULER_SECONDS = 15
DRY = "--dry-run=server"


@dataclass
class Drain:
    kubectl: Kubectl
    host: Host
    run: claim.Run
    params: dict[str, Any]
    check: bool
    name: str = ""
    changes: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    unserved: list[str] = field(default_factory=list)
    """These are the DaemonSets that ask for a device which the node's new layout does not have."""

    def node(self) -> Object:
        known = self.name or self.host.node_name
        found = self.kubectl.get("node", known) if known else None
        if found is None:
            found = hosts.node_of(self.host, self.kubectl.list("nodes"))
        self.name = name_of(found)
        return found

    def drained(self) -> str:
        node, options = self.node(), self.params["options"]
        claim.held(node, self.run)
        dra = DraPods.on(self.kubectl, self.name)
        if not self.params["stop_vms"]:
            eviction.refuse_machines(self.name, dra.pods)
        dra.refuse_lasting_claims()
        leaving = eviction.pending(self.kubectl, self.name, options)
        self._require_rights(leaving, daemon_pods.using_gpus(dra.pods, self.params["pods"], dra.claimed))
        take = partial(claim.take, run=self.run, devices=dra.offered())
        if claim.send(self.kubectl, node, take, *([DRY] if self.check else [])):
            self.changes.append(f"cordon {self.name}")
        if not self.check:
            # A pod may have arrived before the cordon, so check again, and evict even if none was found.
            if not self.params["stop_vms"]:
                eviction.refuse_machines(self.name, daemon_pods.on(self.kubectl, self.name))
            self._evict(is_hopeless=bool(leaving) and set(leaving) <= set(dra.stranded))
            eviction.outwait_vanished([pod for pod in dra.pods if dra.has_claim(pod) and not owner(pod)], options)
        self.changes += [f"evict {pod}" for pod in leaving if pod not in self.left]
        if self.left:
            return (
                f"{self.name} still has {listing(self.left)} after {self.params['timeout']} s. "
                "A disruption budget may allow no eviction, or the pods take longer to end."
            )
        return f"{self.name} {'can be' if self.check else 'is'} drained."

    def _evict(self, is_hopeless: bool) -> None:
        """Evict the pods. One that only waits for a DRA driver that is down has no GPU, and goes when that is back."""
        timeout = 0 if is_hopeless else self.params["timeout"]
        if left := eviction.evict(self.kubectl, self.name, self.params["options"], timeout):
            stranded = DraPods.on(self.kubectl, self.name).stranded
            self.left = [pod for pod in left if pod not in stranded]

    def _require_rights(self, leaving: Sequence[str], pausing: Sequence[Object]) -> None:
        for kind in ("resourceclaims", "resourceslices") if any(map(daemon_pods.is_dra_driver, pausing)) else ():
            self.kubectl.require("list", f"{kind}.resource.k8s.io", None, "a drain under a DRA driver")
        for namespace in sorted({pod.partition("/")[0] for pod in leaving}):
            self.kubectl.require("create", "pods/eviction", namespace, "a drain")
        for namespace in sorted({namespace_of(pod) for pod in pausing}):
            self.kubectl.require("delete", "pods", namespace, "starting paused pods again")
        for pod in pausing:
            daemon_pods.pause(self.kubectl, pod, DRY)

    def paused(self) -> str:
        timeout = last_pause = self.params["timeout"]
        owners: set[str] = set()
        # Each round lists the pods again, because a DaemonSet that is being updated replaces a paused pod.
        for left in wait.attempts(timeout, status.POLL_SECONDS):
            node, dra = self.node(), DraPods.on(self.kubectl, self.name)
            known = claim.held(node, self.run)
            owners.update(known.awaited if known else [])
            pods = daemon_pods.using_gpus(dra.pods, self.params["pods"], dra.claimed, owners)
            owners.update(str(owner(pod)) for pod in pods)
            fresh = [pod for pod in pods if not daemon_pods.is_paused(pod) and not daemon_pods.is_leaving(pod)]
            fresh.sort(key=daemon_pods.is_dra_driver)
            if self.check:
                self.changes += [f"pause {qualified_name(pod)}" for pod in fresh]
                return f"{len(pods)} pods on {self.name} would be paused."
            ready = [str(owner(pod)) for pod in fresh if is_ready(pod)]
            claim.send(self.kubectl, node, partial(claim.note, run=self.run, awaited=ready))
            needing = _needing_driver(dra, pods)
            for pod in fresh:
                if not (needing and daemon_pods.is_dra_driver(pod)):
                    self.changes.append(f"pause {qualified_name(pod)}")
                    daemon_pods.pause(self.kubectl, pod)
                    last_pause = left
            running = needing or [qualified_name(pod) for pod in pods if daemon_pods.runs(pod)]
            if not running and (last_pause - left >= SETTLE_SECONDS or all(map(daemon_pods.is_stuck, pods))):
                break
        if running:
            raise Failed(
                f"{listing(running)} on {self.name} did not stop within {timeout} s, and may hold the GPU. "
                "Check that kubelet runs there, and the pods' grace periods."
            )
        return f"{len(pods)} pods on {self.name} are paused."

    def running(self) -> str:
        def obstacles() -> list[str]:
            try:
                return self._restart()
            except Failed as error:
                # The API server may be on the node that has just booted.
                if not re.search(f"{UNREACHABLE}|ServiceUnavailable", str(error)):
                    raise
                return [str(error).rstrip(".")]

        if self.check:
            self._restart()
            return f"{self.name} would run its pods and offer its GPUs."
        last_obstacle = self.params["timeout"]
        for left in wait.attempts(self.params["timeout"], status.POLL_SECONDS):
            if short := obstacles():
                last_obstacle = left
            elif not self.unserved or last_obstacle - left >= SCHEDULER_SECONDS:
                break
        if short:
            raise Failed(
                f"{self.name or self.host.name} is not fit for service after {self.params['timeout']} s: "
                f"{'; '.join(short)}. Look at the logs of kubelet and of the device plugin or DRA driver there."
            )
        return f"{self.name} runs its pods and offers its GPUs."

    def _restart(self) -> list[str]:
        """Start the paused pods again, and return what the node still lacks."""
        node = self.node()
        known = claim.held(node, self.run)
        if _relabel(node, self.host):
            self.changes.append(f"update the driver's labels on {self.name}")
            if not self.check:
                claim.send(self.kubectl, node, partial(_relabel, host=self.host))
        dra = DraPods.on(self.kubectl, self.name)
        short = [] if is_ready(node) else ["the node is not Ready"]
        short += self._unpause_in_order(dra, known.awaited if known else [])
        if known:
            if not self.params["same_layout"]:
                self.unserved = daemon_pods.unschedulable(self.kubectl, node, known.awaited)
            awaited = [each for each in known.awaited if each not in self.unserved]
            short += daemon_pods.absent(self.kubectl, node, dra.pods, awaited)
            # kubelet goes on reporting a device plugin's resources for a moment after that has left the node.
            allocatable = resources.of_node(node) if allocator.of(node) == allocator.DEVICE_PLUGIN else {}
            short += shortfall(known, allocatable, dra.offered(), self.params["same_layout"])
        return short

    def _unpause_in_order(self, dra: DraPods, awaited: Sequence[str]) -> list[str]:
        """Replace the DRA driver before the pods with its claims, and return what is still to happen for those."""
        stale = not self.check and dra.has_stale_slices
        early = not self.check and dra.is_restarting(awaited)
        waiting = [pod for pod in dra.pods if (stale and pod in dra.drivers) or (early and dra.has_claim(pod))]
        self._unpause([pod for pod in dra.pods if pod not in waiting])
        found = ["kubelet has not withdrawn the ResourceSlices from before the change"] if stale else []
        old = [pod for pod in dra.pods if dra.has_claim(pod) and daemon_pods.is_paused(pod)]
        # Where the driver has left the node, no new pod can get what it has prepared.
        if dra.drivers and (names := sorted({*map(qualified_name, [*old, *dra.releasing])})):
            found.append(f"the DRA driver has not unprepared the claims of {listing(names)}")
        return found

    def _unpause(self, pods: Sequence[Object]) -> None:
        for pod in sorted(pods, key=daemon_pods.is_dra_driver, reverse=True):
            if daemon_pods.is_paused(pod) and not daemon_pods.is_leaving(pod):
                self.changes.append(f"replace {qualified_name(pod)}")
                if not self.check:
                    daemon_pods.replace(self.kubectl, pod)

    def held(self) -> str:
        claim.held(self.node(), self.run)
        self._unpause(daemon_pods.on(self.kubectl, self.name))
        return f"{self.name} stays as it is, and none of its pods is paused."

    def _await_unprepared(self) -> None:
        """Wait for the paused pods with claims to go, since a new pod that shares one would get its old CDI spec."""

        def remaining() -> list[str]:
            dra = DraPods.on(self.kubectl, self.name)
            return [qualified_name(pod) for pod in dra.pods if dra.has_claim(pod) and daemon_pods.is_paused(pod)]

        if names := wait.until_clear(remaining, self.params["timeout"], status.POLL_SECONDS):
            raise Failed(
                f"The DRA driver has not unprepared the claims of {listing(names)} after {self.params['timeout']} s, "
                f"so {self.name} stays cordoned. Look at the logs of its pod there, and run again."
            )

    def returned(self) -> str:
        node = self.node()
        known = claim.read(node, self.run)
        if known is None:
            return f"No {self.run.purpose} holds {self.name}."
        if claim.is_overtaken(node, self.run):
            return f"A later run has taken {self.name} over, and will return it."
        pods = daemon_pods.on(self.kubectl, self.name)
        self._unpause(pods)
        if not self.check and any(daemon_pods.is_paused(pod) and resource_claims.named_by(pod) for pod in pods):
            self._await_unprepared()
        if self.check or claim.send(self.kubectl, node, partial(claim.release, run=self.run)):
            self.changes.append(f"{'uncordon' if known.ours else 'release'} {self.name}")
        if claim.is_cordoned(node) and not known.ours:
            return f"{self.name} stays cordoned, as it was before the {self.run.purpose}."
        return f"{self.name} is back in service."


def _needing_driver(dra: DraPods, pausing: Sequence[Object]) -> list[str]:
    """Return the pods that have to stop, or to end, before the DRA driver may. One that is down helps none of them."""
    running = [pod for pod in pausing if dra.has_claim(pod) and daemon_pods.runs(pod)]
    return sorted({*map(qualified_name, [*running, *dra.releasing])}) if dra.is_serving else []


def shortfall(known: claim.Claim, allocatable: dict[str, int], devices: dict[str, int], same_layout: bool) -> list[str]:
    """Compare what a node offers, as resources and as devices in ResourceSlices, with what it had."""
    before, now = {**known.allocatable, **known.devices}, {**allocatable, **devices}
    # A device plugin and a DRA driver name and count the same GPUs differently.
    has_moved = bool(devices and not known.devices) or bool(allocatable and not known.allocatable)
    if has_moved or not same_layout:
        return ["it offers no GPU resource"] if before and not now else []
    fewer = [name for name in sorted(before) if now.get(name, 0) < before[name]]
    return [f"it offers {now.get(name, 0)} of {name}, and had {before[name]}" for name in fewer]


def _relabel(node: Object, host: Host) -> Object:
    had, ours = labels_of(node), record_of(node)["labels"]
    stale = {key: value for key, value in labels.of_driver(host.info).items() if key in ours and had.get(key) != value}
    return {"metadata": {"labels": stale}} if stale else {}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    turn = params["turn"]
    if turn and not re.fullmatch("[0-9]+", turn):
        raise Refused(f"The turn {turn!r} is not a whole number.")
    this_run = claim.Run(params["purpose"], int(turn) if turn else None)
    drain = Drain(Kubectl.of(params), Host.of(params["node"]), this_run, params, check)
    states = {each.__name__: each for each in (drain.drained, drain.paused, drain.running, drain.held, drain.returned)}
    try:
        message = states[params["state"]]()
    except Refused as refusal:
        if drain.changes and not check:
            raise Failed(str(refusal)) from refusal
        raise
    return {
        "changed": bool(drain.changes),
        "changes": drain.changes,
        "name": drain.name,
        "deferred": bool(drain.left),
        "msg": message,
        "warnings": [
            f"The pod of the DaemonSet {each} stays Pending, since the scheduler finds no room for it on {drain.name} "
            "with the new layout. Have it ask for a device that the node has now, or keep it off the node."
            for each in drain.unserved
        ],
    }
