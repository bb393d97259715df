"""Read the devices that ResourceClaims have been allocated from NVIDIA's DRA drivers, and the pods that have them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, namespace_of, qualified_name
from . import slices


@dataclass(frozen=True)
class Allocation:
    claim: str
    """This is the ResourceClaim, as namespace/name."""
    driver: str
    pool: str
    device: str
    admin_access: bool

    @property
    def is_gpu(self) -> bool:
        """Return whether it is a GPU or a MIG device, and not a compute domain's channel or daemon."""
        return self.driver == slices.DRIVER

    @property
    def holds_gpu(self) -> bool:
        """Return whether it takes a GPU from others. Admin access, which is for monitoring, uses one and takes none."""
        return self.is_gpu and not self.admin_access


def allocations(kubectl: Kubectl, node: str | None = None) -> list[Allocation]:
    """Return what NVIDIA's drivers have allocated, on one node or on all. They name each pool after its node."""
    return [
        Allocation(qualified_name(claim), each["driver"], each["pool"], each["device"], bool(each.get("adminAccess")))
        for claim in slices.listed(kubectl, "resourceclaims", node=node)
        for each in dig(claim, "status", "allocation", "devices", "results", default=[])
        if each["driver"] in (slices.DRIVER, slices.COMPUTE_DOMAIN_DRIVER) and node in (None, each["pool"])
    ]


def named_by(pod: Object) -> set[str]:
    """Return a pod's claims, as namespace/name. Only its status names those made from a template or for a limit."""
    entries = [
        *dig(pod, "spec", "resourceClaims", default=[]),
        *dig(pod, "status", "resourceClaimStatuses", default=[]),
        dig(pod, "status", "extendedResourceClaimStatus", default={}),
    ]
    return {f"{namespace_of(pod)}/{name}" for each in entries if (name := each.get("resourceClaimName"))}


def of_pods(kubectl: Kubectl, pods: Sequence[Object], node: str | None = None) -> dict[str, list[Allocation]]:
    """Return the allocations of those pods that have any, by namespace/name. Without a claim, nothing is asked."""
    wanted = {qualified_name(pod): names for pod in pods if (names := named_by(pod))}
    by_claim: dict[str, list[Allocation]] = {}
    for each in allocations(kubectl, node) if wanted else []:
        by_claim.setdefault(each.claim, []).append(each)
    found = {pod: [each for name in sorted(names) for each in by_claim.get(name, [])] for pod, names in wanted.items()}
    return {pod: own for pod, own in found.items() if own}
