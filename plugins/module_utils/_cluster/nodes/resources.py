"""Count the GPU resources that nodes offer and pods hold."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, live_pods, qualified_name
from . import resource_claims

NAME = re.compile(r"nvidia\.com/(gpu|mig-.+?)(\.shared)?")


def _counts(quantities: Mapping[str, str]) -> dict[str, int]:
    # Kubernetes writes 1000 as 1k.
    found = {name: int(str(count).replace("k", "000")) for name, count in quantities.items() if NAME.fullmatch(name)}
    return {name: count for name, count in found.items() if count}


def of_node(node: Object, kind: str = "allocatable") -> dict[str, int]:
    return _counts(dig(node, "status", kind, default={}))


def held(pod: Object, resource: str | None = None) -> int:
    """Return how many of one resource, or of all, a pod has as limits. The others reuse an init container's."""

    def count(container: Object) -> int:
        limits = _counts(dig(container, "resources", "limits", default={}))
        return limits.get(resource, 0) if resource else sum(limits.values())

    containers, initial = (map(count, pod["spec"].get(key, [])) for key in ("containers", "initContainers"))
    return max([sum(containers), *initial])


def holders(kubectl: Kubectl, node: str | None = None) -> list[Object]:
    """Return the pods that hold a GPU, by a limit or by a claim, whether or not they have opened it."""
    pods = live_pods(kubectl, node)
    claimed = resource_claims.of_pods(kubectl, pods, node)
    by_claim = {pod for pod, own in claimed.items() if any(each.holds_gpu for each in own)}
    return [pod for pod in pods if held(pod) or (by_claim and qualified_name(pod) in by_claim)]
