"""The GPU resources that nodes offer and pods hold."""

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
    """Of one resource, or of all. Init containers hand their devices on to the others."""
    containers, starters = (
        [
            sum(
                count
                for name, count in _counts(dig(each, "resources", "limits", default={})).items()
                if resource in (None, name)
            )
            for each in pod["spec"].get(key, [])
        ]
        for key in ("containers", "initContainers")
    )
    return max([sum(containers), *starters])


def holders(kubectl: Kubectl, node: str | None = None) -> list[Object]:
    where = f"spec.nodeName={node}" if node else "spec.nodeName!="
    return [
        pod for pod in kubectl.list("pods", fields=f"{where},status.phase!=Succeeded,status.phase!=Failed") if held(pod)
    ]
