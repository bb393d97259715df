"""Stop the daemons that keep every GPU open, for as long as a reset or an unbind takes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from ..._core import commands, files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..host import systemd
from . import daemons, kmod, monitors, nodes, pci, vgpu_manager
from .usage import PAUSABLE, Users

# In the order in which they start.
MONITORS = monitors.ALL
UNITS = (daemons.PERSISTENCED, daemons.FABRIC_MANAGER, *MONITORS)
# What a killed run left stopped. A boot starts them anyway, so /run will do.
NOTE = "/run/gpu-node/paused"


def refuse_harm(cause: str, allow_disruption: bool) -> None:
    """Jobs on any GPU abort when the fabric manager stops."""
    if allow_disruption or daemons.FABRIC_MANAGER not in active(UNITS):
        return
    working = [str(process) for process in nodes.holders() if process.name not in PAUSABLE]
    if working:
        raise GpuError(
            f"{cause} stops the fabric manager for a moment, which ends the work of {', '.join(working[:5])}. "
            "Drain the node, or run again with gpu_allow_disruption=true."
        )


@contextlib.contextmanager
def paused(units: Sequence[str] = UNITS, *, manager_too: bool = False) -> Iterator[None]:
    """The vGPU manager serves every running VM, so it stops only where there is none."""
    manager = vgpu_manager.UNITS if manager_too and not Users().any_vm() else ()
    try:
        stop([*manager, *units])
        # It holds every GPU, though no display uses it.
        if kmod.is_loaded("nvidia_drm") and pci.number("/sys/module/nvidia_drm/refcnt") == 0:
            commands.run(["rmmod", "nvidia_drm"], check=False)
        yield
    finally:
        _resume()


def stop(units: Sequence[str]) -> None:
    """Stop those that run, until the end of `paused` or until `plan_resume`."""
    stopping = active(units)
    if stopping:
        noted = {*stopping, *files.peek(NOTE).split()}
        in_order = [unit for unit in (*vgpu_manager.UNITS, *UNITS) if unit in noted]
        files.write(NOTE, " ".join([*in_order, *sorted(noted - set(in_order))]).encode())
    for unit in reversed(stopping):
        systemd.systemctl("stop", unit)


def _resume() -> dict[str, str]:
    """Returns why each unit did not start. Those stay in the note, for `plan_resume` to try once more and report."""
    failed = {}
    # With no GPU left to the driver, its daemons would only fail. NVSM also watches the rest of the machine.
    has_gpus = any(gpu.driver == "nvidia" for gpu in pci.gpus())
    for unit in (unit for unit in files.peek(NOTE).split() if has_gpus or unit in monitors.NVSM):
        try:
            daemons.start(unit)
        except GpuError as error:
            failed[unit] = str(error)
    if failed:
        files.write(NOTE, " ".join(failed).encode())
    else:
        files.remove(NOTE)
    return failed


def plan_resume() -> Plan:
    summary, result = f"start {files.peek(NOTE)}, which a change left stopped", Plan()

    def finish() -> Plan:
        done = Plan(warnings=list(_resume().values()))
        done.add(summary, partial(files.remove, NOTE))
        return done

    if files.peek(NOTE):
        result.add(summary, finish)
    return result


def active(units: Sequence[str]) -> list[str]:
    found = systemd.show(units, "ActiveState", "Id") if systemd.booted() else {}
    return list(dict.fromkeys(each["Id"] for each in found.values() if each["ActiveState"] in ("active", "activating")))
