"""Turn on the IOMMU. This is the module gpu_iommu."""

from __future__ import annotations

from typing import Any

from .._node.host.lock import converge
from .._node.kernel import iommu

ARGUMENTS: dict[str, Any] = {
    "kernel_args": {"type": "list", "elements": "str"},
    "allow_reboot": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    arguments = (params["kernel_args"], params["allow_reboot"], params["allow_disruption"])
    return converge(lambda: iommu.plan(*arguments), check=check).report()
