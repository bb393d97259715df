"""Load container images from files. This is the module gpu_images."""

from __future__ import annotations

from typing import Any

from .._node.host.lock import converge
from .._node.runtimes.containerd import preload

ARGUMENTS: dict[str, Any] = {"archives": {"type": "list", "elements": "str", "required": True}}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return converge(lambda: preload.plan(params["archives"]), check=check).report()
