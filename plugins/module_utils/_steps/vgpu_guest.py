"""Install or adopt the vGPU guest driver, and license it. This is the module vgpu_guest."""

from __future__ import annotations

from typing import Any

from .._arguments import driver as driver_arguments
from .._node.driver.file import software
from .._node.driver.vgpu import guest
from .._node.host import network

ARGUMENTS: dict[str, Any] = {
    **driver_arguments.NETWORK,
    **driver_arguments.FILE,
    "token": {"type": "str", "no_log": True},
    "feature_type": {"type": "raw"},
    "gridd": {"type": "dict", "default": {}},
    "license_timeout": {"type": "int", "default": 300},
}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    network.use(params)
    request = guest.Request.of(params, check)
    return software.converge(request.software, lambda: guest.plan(request))
