"""Find and start the vGPU manager, which takes the place of the data center driver."""

from __future__ import annotations

import os
from functools import partial

from ..._core import files
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..host import backups, systemd
from . import kmod, services
from .services import VGPU_MANAGER, VGPUD

PROGRAM = "/usr/bin/nvidia-vgpu-mgr"
MODULE = "nvidia_vgpu_vfio"
UNITS = (VGPUD, VGPU_MANAGER)
DEV_CHAR = "/dev/char"


def installed() -> bool:
    return os.path.exists(PROGRAM)


def plan_running() -> Plan:
    """Have its modules loaded, and its services run now and at each boot. One that runs is never restarted."""
    result, found = Plan(), systemd.show(UNITS, "LoadState", "ActiveState")
    for unit in UNITS:
        if found[unit]["LoadState"] != "loaded":
            raise Refused(
                f"{unit} is {found[unit]['LoadState']}, and no vGPU works without it. "
                "Unmask it, or reinstall the vGPU manager."
            )
    result.extend(kmod.plan_load(uvm=False))
    fresh = bool(result.steps)
    if not kmod.is_loaded(MODULE):
        result.add(f"load the {MODULE} module", partial(kmod.modprobe, MODULE))
    if not os.path.isdir(DEV_CHAR):
        result.add(f"make {DEV_CHAR}", partial(files.make_dirs, DEV_CHAR))
    for unit in UNITS:
        if not services.starts_at_boot(unit):
            result.add(f"enable {unit}", partial(backups.switch_unit, backups.DRIVER, unit, "enable"))
    if fresh or found[VGPU_MANAGER]["ActiveState"] != "active":
        result.add(f"run {VGPUD}", _run_vgpud)
        result.add(f"start {VGPU_MANAGER}", _start_manager)
    elif found[VGPUD]["ActiveState"] == "failed":
        result.warnings.append(f"{VGPUD} failed, so a GPU may offer no vGPU types. `journalctl -u {VGPUD}` says why.")
    return result


def rescan() -> None:
    """Have the types published again, as functions that were enabled after the manager started may need."""
    _run_vgpud()
    _require_manager()


def _run_vgpud() -> None:
    # A unit that remains after its exit would ignore a start.
    remains = systemd.active_state(VGPUD) == "active"
    services.start(VGPUD, "restart" if remains else "start")


def _start_manager() -> None:
    services.start(VGPU_MANAGER)
    _require_manager()


def _require_manager() -> None:
    found = systemd.active_state(VGPU_MANAGER)
    if found != "active":
        raise Failed(f"{VGPU_MANAGER} is {found}, so no vGPU can start. `journalctl -u {VGPU_MANAGER}` says why.")
