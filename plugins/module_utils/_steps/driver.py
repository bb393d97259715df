"""Install, pin and load the driver. This is the module gpu_driver."""

from __future__ import annotations

from typing import Any

from .._arguments import driver as driver_arguments
from .._node.driver import install as driver_install
from .._node.driver import machine_image
from .._node.driver.file import software
from .._node.host import network
from .._node.kernel import guards

ARGUMENTS: dict[str, Any] = {
    **driver_arguments.DRIVER,
    **driver_arguments.EXTRAS,
    **driver_arguments.FILE,
    "kernel": {"type": "str", "default": "running"},
    "persistence_mode": {"type": "bool"},
    "driver_root": {"type": "path"},
    "machine_image": {"type": "bool", "default": False},
    "machine_image_fabric": {"type": "str", "choices": list(machine_image.FABRICS), "default": "none"},
    "mig": {"type": "bool", "default": False},
    "after_switch": {"type": "bool", "default": False},
}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    guards.refuse_unfinished_upgrade()
    network.use(params)
    request = driver_install.Request.of(params, check)
    return software.converge(request.file, lambda: driver_install.plan_and_record(request))
