"""Stop the daemons of any kind of NVIDIA driver, and take its modules out of the kernel."""

from __future__ import annotations

import glob
import os
from functools import partial

from ..._core import commands, files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..gpu import daemons, kmod, monitors, pause, pci, vgpu_manager
from ..gpu.usage import Users
from ..host import backups, processes, systemd
from . import guards

# Both in the order in which they can go.
UNITS = (
    *reversed(monitors.UNITS),
    *reversed(vgpu_manager.UNITS),
    "nvidia-gridd.service",
    "nvidia-topologyd.service",
    "nvidia-imex.service",
    "nvidia-powerd.service",
    daemons.FABRIC_MANAGER,
    daemons.PERSISTENCED,
)
MODULES = ("nv_peer_mem", "nvidia_peermem", vgpu_manager.MODULE, "nvidia_uvm", "nvidia_drm", "nvidia_modeset", "nvidia")
# No daemon but a monitor holds these, so a count above zero is someone's work.
CLIENT_MODULES = ("nv_peer_mem", "nvidia_peermem", "nvidia_uvm", "nvidia_drm")


class HeldError(GpuError):
    """Something uses the modules."""


def plan() -> Plan:
    """Refuses while something else holds a module. Nothing is ever killed.

    Monitors that are no part of the driver are only paused: `pause.plan_resume` starts them again.
    """
    result, running, loaded = Plan(), running_units(), _loaded()
    paused = [unit for unit in pause.active(monitors.ALL) if unit not in UNITS] if loaded else []
    holders = _holders(loaded, [*running, *paused])
    if holders:
        raise HeldError(
            f"The NVIDIA kernel modules cannot be unloaded, because they are held by {', '.join(holders[:8])}. "
            "The driver was left as it was. Stop or unload what holds them, or drain the node, and run again."
        )
    if running or loaded:
        work = {"pause": paused, "stop": running, "unload": loaded}
        summary = " and ".join(f"{verb} {', '.join(names)}" for verb, names in work.items() if names)
        result.add(summary, partial(_stop_and_unload, running, paused))
    return result


def running_units() -> list[str]:
    found = systemd.show(UNITS, "ActiveState") if systemd.booted() else {}
    return [unit for unit, values in found.items() if values["ActiveState"] not in ("inactive", "failed")]


def plan_disable() -> Plan:
    result = Plan()
    for unit in UNITS if systemd.booted() else ():
        if systemd.file_state(unit) == "enabled":
            result.add(f"disable {unit}", partial(backups.switch_unit, backups.DRIVER, unit, "disable"))
        elif os.path.lexists(f"{daemons.BOOT_WANTS}/{unit}"):
            result.add(f"disable {unit}", partial(files.remove, f"{daemons.BOOT_WANTS}/{unit}"))
    return result


def remove_modules() -> None:
    """rmmod, unlike modprobe, needs nothing of the module on disk."""
    for name in _loaded():
        kmod.refuse_if_stuck()
        commands.run(["rmmod", name], timeout=90)


def _loaded() -> list[str]:
    return list(filter(kmod.is_loaded, MODULES))


def _holders(loaded: list[str], running: list[str]) -> list[str]:
    if not loaded:
        return []
    found = [
        str(process)
        for process in processes.running()
        if process.name not in guards.DAEMONS
        and any(path.startswith("/dev/nvidia") for path in process.open_files)
        and not monitors.owns(process)
    ]
    if vgpu_manager.MODULE in loaded:
        found += machines()
    found += [f"the module {name}" for name in other_modules()]
    # Each of its other modules may hold the main one once.
    usual = {**dict.fromkeys(CLIENT_MODULES, 0), **({} if running else {"nvidia": len(loaded) - 1})}
    if set(running) & set(monitors.ALL):
        del usual["nvidia_uvm"]
    counts = {name: (pci.number(f"/sys/module/{name}/refcnt") or 0) - usual[name] for name in loaded if name in usual}
    return found or [f"{count} user(s) of {name}" for name, count in counts.items() if count > 0]


def other_modules() -> list[str]:
    """Those that hold one of the driver's."""
    return sorted(
        {other for name in _loaded() for other in files.listdir(f"/sys/module/{name}/holders")} - set(MODULES)
    )


def machines() -> list[str]:
    """Those that have a vGPU. They need open no node of the driver, and stopping the manager would end their work."""
    cards = [f"{pci.DEVICES}/{gpu.address}" for gpu in pci.gpus() if not gpu.passed_through]
    functions = [path for card in cards for path in glob.glob(f"{card}/virtfn*")]
    mdevs = [path for parent in (*cards, *functions) for path in glob.glob(f"{parent}/????????-????-*")]
    users = Users()
    return list(dict.fromkeys(user for folder in (*functions, *mdevs) for user in users.of_vfio(folder)))


def _stop_and_unload(running: list[str], paused: list[str]) -> None:
    loaded = _loaded()
    try:
        pause.stop(paused)
        for unit in running:
            systemd.systemctl("stop", unit)
        remove_modules()
    except GpuError as error:
        for name in reversed(loaded):
            if not kmod.is_loaded(name):
                commands.run(["modprobe", name], timeout=90, check=False)
        for unit in (*reversed(running), *paused):
            systemd.systemctl("start", "--no-block", unit, check=False)
        raise GpuError(
            f"The NVIDIA kernel modules could not be unloaded. {error}\nThe driver is still installed, and its "
            "daemons were started again. Stop what uses the GPUs, and run again."
        ) from error
