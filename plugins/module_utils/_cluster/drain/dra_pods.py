"""Tell in which order a drain may stop and start a node's DRA driver and the pods that have its claims.

kubelet asks the driver to unprepare a claim when the last pod with it ends, and that pod is Terminating until the
driver has answered. A paused pod has not ended. So its claim stays prepared, with a CDI spec that names the old
driver's files, until the pod is deleted. Its successor then has the claim prepared anew.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..._core.errors import Refused
from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, is_ready, qualified_name
from ..nodes import dra_drivers, resource_claims, slices
from ..nodes.hosts import listing
from ..nodes.resource_claims import Allocation
from . import daemon_pods
from .daemon_pods import is_leaving, is_live, is_paused, owner


@dataclass(frozen=True)
class DraPods:
    kubectl: Kubectl
    node: str
    pods: Sequence[Object]
    """These are all the pods of the node."""
    claimed: Mapping[str, Sequence[Allocation]]
    """These are the allocations of the pods that have not ended, by namespace/name."""

    @classmethod
    def on(cls, kubectl: Kubectl, node: str) -> DraPods:
        pods = daemon_pods.on(kubectl, node)
        return cls(kubectl, node, pods, resource_claims.of_pods(kubectl, list(filter(is_live, pods)), node))

    @property
    def drivers(self) -> list[Object]:
        return [pod for pod in self.pods if daemon_pods.is_dra_driver(pod) and is_live(pod)]

    @property
    def is_serving(self) -> bool:
        """Return whether kubelet can have claims prepared and unprepared."""
        return bool(self.drivers) and all(is_ready(pod) and not is_paused(pod) for pod in self.drivers)

    def is_restarting(self, awaited: Sequence[str]) -> bool:
        """Return whether a driver has yet to come back. Only the DaemonSets `awaited` can be expected to get ready."""
        return any(is_paused(pod) or (owner(pod) in awaited and not is_ready(pod)) for pod in self.drivers)

    def has_claim(self, pod: Object) -> bool:
        return qualified_name(pod) in self.claimed

    @property
    def releasing(self) -> list[Object]:
        """Return the deleted pods whose claims are still prepared."""
        return [pod for pod in self.pods if self.has_claim(pod) and is_leaving(pod)]

    @property
    def stranded(self) -> list[str]:
        """Return the deleted pods that have stopped, and only wait for a driver that is down, as on a sick node."""
        pods = [] if self.is_serving else self.releasing
        return [qualified_name(pod) for pod in pods if daemon_pods.has_stopped(pod)]

    @property
    def has_stale_slices(self) -> bool:
        """Return whether a paused driver still has slices, which could pass for those of its successor.

        kubelet deletes them 30 seconds after the driver has stopped, and when kubelet starts.
        """
        is_stopped = any(is_paused(pod) and not is_leaving(pod) for pod in self._gpu_drivers)
        return is_stopped and bool(slices.of_driver(self.kubectl, self.node))

    def offered(self) -> dict[str, int]:
        """Count the devices that can be claimed, by DeviceClass. The slices of a driver that is gone do not count."""
        if not any(is_ready(pod) and not is_paused(pod) for pod in self._gpu_drivers):
            return {}
        devices = (each for each in slices.devices(self.kubectl, self.node) if not each.tainted)
        return dict(Counter(slices.CLASSES.get(each.type, slices.DRIVER) for each in devices))

    @property
    def _gpu_drivers(self) -> list[Object]:
        return [pod for pod in self.drivers if dra_drivers.GPUS in dra_drivers.programs(pod["spec"])]

    def refuse_lasting_claims(self) -> None:
        """Raise Refused for a claim that a new daemon pod could take over before the last old one has let go of it."""
        users: dict[str, list[str]] = {}
        for pod in self.pods:
            if daemon_set := owner(pod):
                for name in {each.claim for each in self.claimed.get(qualified_name(pod), [])}:
                    users.setdefault(name, []).append(daemon_set)
        for name, daemon_sets in sorted(users.items()):
            if len(set(daemon_sets)) > 1 or self._surges_with(daemon_sets[0], name):
                raise Refused(
                    f"The pods of {listing(sorted(set(daemon_sets)))} on {self.node} would hand the ResourceClaim "
                    f"{name} on to their successors while it is still prepared, with the files of the old driver. "
                    "Give each DaemonSet a ResourceClaimTemplate, or keep them off this node for now."
                )

    def _surges_with(self, daemon_set: str, claim: str) -> bool:
        """Return whether a DaemonSet names this claim, and makes a new pod while the old one is still Terminating."""
        spec = dig(daemon_pods.daemon_set_of(self.kubectl, daemon_set), "spec", default={})
        named = [each.get("resourceClaimName") for each in dig(spec, "template", "spec", "resourceClaims", default=[])]
        surge = dig(spec, "updateStrategy", "rollingUpdate", "maxSurge", default=0)
        return claim.partition("/")[2] in named and surge not in (0, "0%")
