"""Install or adopt the vGPU manager. This is the module vgpu_manager."""

from __future__ import annotations

from typing import Any

from .._arguments import driver as driver_arguments
from .._node.driver import installed
from .._node.driver.file import software
from .._node.driver.vgpu import manager
from .._node.host import network

ARGUMENTS: dict[str, Any] = {
    **driver_arguments.NETWORK,
    **driver_arguments.FILE,
    "after_switch": {"type": "bool", "default": False},
}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    network.use(params)
    request = software.Request.of(installed.MANAGER, params, check)
    return software.converge(request, lambda: manager.plan(request))
