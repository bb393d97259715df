"""Tell whether a vGPU host with NVSwitches has the fabric manager that its guests need."""

from __future__ import annotations

import re

from ..._core import files
from . import services, switches

CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
BARE_METAL, SHARED, VGPU = "0", "1", "2"
SET_UP = (
    f"Install the fabric manager that goes with the vGPU manager, set FABRIC_MODE={VGPU} in its config, restart and "
    "enable it, and have the hypervisor activate each VM's fabric partition."
)
NOT_TRIED = (
    "This host has NVSwitches, so a VM with a time-sliced vGPU can use CUDA only after the hypervisor has activated "
    "its fabric partition. That happens as the VM starts, and was not checked."
)
PASSED_THROUGH = (
    "The NVSwitches stay with this host, so CUDA in a VM fails with error 802 unless its fabric partition is activated "
    "or its driver is loaded with NVreg_NvLinkDisable=1. That happens as the VM starts, and was not checked."
)


def running_config() -> str | None:
    """Return the config file of the running fabric manager, or None if there is none."""
    found = services.processes_of(services.FABRIC_MANAGER)
    if not found:
        return None
    given = re.search(r"\0(?:-c\0?|--config[\0=])([^\0]+)", "\0".join(found[0].argv))
    return given[1] if given else CONFIG


def _mode(config: str) -> str:
    return str([BARE_METAL, *re.findall(r"(?m)^[ \t]*FABRIC_MODE[ \t]*=[ \t]*(\S+)", files.peek(config))][-1])


def why_wrong_mode(config: str) -> str | None:
    mode = _mode(config)
    return None if mode == VGPU else f"{config} has FABRIC_MODE={mode}"


def shares_switches() -> bool:
    """Return whether a fabric manager runs here in the mode that serves GPUs which are passed through."""
    config = running_config()
    return config is not None and _mode(config) == SHARED


def why_guests_fail() -> str | None:
    """Return what keeps vGPU guests from computing on this host, and what to do about it."""
    if not switches.any_managed():
        return None
    config = running_config()
    cause = why_wrong_mode(config) if config else "the fabric manager does not run"
    return cause and f"This host has NVSwitches and {cause}, so CUDA in a vGPU guest fails with error 802. {SET_UP}"
