"""Switch SR-IOV virtual functions. sriov-manage can fail with status 0, so only sysfs says whether it worked."""

from __future__ import annotations

import contextlib
import time

from ...._core import commands, wait
from ...._core.errors import Failed, Refused
from ...gpu import kmod, services, usage, vgpu_manager
from .. import session
from . import sysfs

SRIOV_MANAGE = "/usr/lib/nvidia/sriov-manage"
# Seconds before each attempt. It also fails just after the module has loaded.
DELAYS = (0, 0.5, 1, 2, 4)
OFFER_SECONDS = 10


class NoLspciError(Refused):
    """sriov-manage runs lspci, and no package of NVIDIA's depends on it."""


def require_lspci(address: str) -> None:
    if not commands.which("lspci"):
        raise NoLspciError(
            f"The virtual functions of GPU {address} cannot be changed, because sriov-manage needs lspci and this "
            "node has none. Install pciutils, and run again."
        )


def enable(address: str, total: int, allow_disruption: bool) -> None:
    _manage("-e", address, total, allow_disruption)
    await_types(address)


def disable(address: str, allow_disruption: bool) -> None:
    _manage("-d", address, 0, allow_disruption)


def await_types(address: str) -> None:
    """Wait for the vGPU types. Functions that came after nvidia-vgpud ran may offer none until it runs again."""
    parents = sysfs.functions(address) or [address]
    if all(map(sysfs.interface, parents)):
        return
    vgpu_manager.rescan()
    if not wait.until(lambda: all(map(sysfs.interface, parents)), OFFER_SECONDS, 0.2):
        raise Failed(
            f"GPU {address} offers no vGPU types, through mdev or vendor VFIO. "
            "`journalctl -u nvidia-vgpud -u nvidia-vgpu-mgr` may say why."
        )


def _manage(flag: str, address: str, wanted: int, allow_disruption: bool) -> None:
    said = ""
    for delay in DELAYS:
        time.sleep(delay)
        locked = "unbindLock" in said
        if locked:
            usage.refuse_fabric_stop(f"Changing the virtual functions of GPU {address}", allow_disruption)
        kmod.refuse_if_stuck()
        with services.paused(services.Pause.FOR_UNBIND) if locked else contextlib.nullcontext():
            result = commands.run([SRIOV_MANAGE, flag, address], timeout=session.CHANGE_SECONDS, check=False)
        if len(sysfs.functions(address)) == wanted:
            return
        said = f"{result.out}{result.err}".strip()[-500:] or said
    raise Failed(
        f"GPU {address} has {len(sysfs.functions(address))} virtual functions, not {wanted}, after {len(DELAYS)} "
        f"runs of `sriov-manage {flag}`, which said: {said.rstrip('.') or 'nothing'}. "
        "Check that SR-IOV is on in the firmware, and that no program holds the GPU."
    )
