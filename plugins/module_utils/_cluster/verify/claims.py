"""Choose the device that a test pod claims, and render the template of its claim.

Kubernetes clears a claim's allocation as soon as its pod ends. So each claim selects one device by its UUID, which is
then known to be the one that the scheduler allocated.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass

from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..nodes import resource_claims, slices
from ..nodes.slices import Device

TEMPLATES, CLAIMS = "resourceclaimtemplates.resource.k8s.io", "resourceclaims.resource.k8s.io"
REQUEST = "gpu"


@dataclass(frozen=True)
class Claim:
    """This is a request for one of a node's devices of one class."""

    api_version: str
    candidates: tuple[Device, ...]
    overlapping: bool = False
    """This is true if a device cannot be had while another, which shares its GPU, is claimed."""
    tries: int = 0
    chosen: Device | None = None

    def next_device(self, held: Collection[tuple[str, str]]) -> Device | None:
        """Return a free device, and another at each try. The last comes first, so GPU 0 is no lucky guess."""
        free = [each for each in reversed(self.candidates) if (each.pool, each.name) not in held]
        crowded = self.overlapping and any(pool == self.candidates[0].pool for pool, _name in held)
        # Any one claim stands for all the instances that the driver has yet to make.
        if crowded and self.tries >= len({each.uuid for each in free}):
            return None
        return free[self.tries % len(free)] if free else None


def held(kubectl: Kubectl, tests: str) -> set[tuple[str, str]]:
    """Return each claimed device with its pool. Those of claims that begin with `tests` are as good as free."""
    taken = (each for each in resource_claims.allocations(kubectl) if each.holds_gpu)
    return {(each.pool, each.device) for each in taken if not each.claim.startswith(tests)}


def template(api_version: str, device: Device, name: str, namespace: str, labels: dict[str, str]) -> Object:
    """Return a template. The claim that is made from it belongs to its pod, and goes when that pod ends."""
    request: Object = {"deviceClassName": slices.CLASSES[device.type]}
    if device.uuid:
        attributes = f"device.attributes[{json.dumps(slices.DRIVER)}]"
        expression = f'"uuid" in {attributes} && {attributes}.uuid == {json.dumps(device.uuid)}'
        request["selectors"] = [{"cel": {"expression": expression}}]
    request = request if api_version.endswith("/v1beta1") else {"exactly": request}
    spec = {"metadata": {"labels": labels}, "spec": {"devices": {"requests": [{"name": REQUEST, **request}]}}}
    item = objects.make(api_version, "ResourceClaimTemplate", name, namespace, spec=spec)
    item["metadata"]["labels"].update(labels)
    return item
