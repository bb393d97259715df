"""Count the GPU resources that nodes offer and pods hold."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..client.kubectl import Kubectl, Object
from ..client.objects import dig

NAME = re.compile(r"nvidia\.com/(gpu|mig-.+?)(\.shared)?")


def _counts(quantities: Mapping[str, str]) -> dict[str, int]:
    # Kubernetes writes 1000 as 1k.
    found = {name: int(str(count).replace("k", "000")) for name, count in quantities.items() if NAME.fullmatch(name)}
    return {name: count for name, count in found.items() if count}


def of_node(node: Object, kind: str = "allocatable") -> dict[str, int]:
    return _counts(dig(node, "status", kind, default={}))


def held(pod: Object, resource: str | None = None) -> int:
    """Return how many of one resource, or of all, a pod holds. The others reuse the devices of init containers."""

    def count(container: Object) -> int:
        limits = _counts(dig(container, "resources", "limits", default={}))
        return limits.get(resource, 0) if resource else sum(limits.values())

    containers, initial = (map(count, pod["spec"].get(key, [])) for key in ("containers", "initContainers"))
    return max([sum(containers), *initial])


def holders(kubectl: Kubectl, node: str | None = None) -> list[Object]:
    where = f"spec.nodeName={node}" if node else "spec.nodeName!="
    return list(filter(held, kubectl.list("pods", fields=f"{where},status.phase!=Succeeded,status.phase!=Failed")))
