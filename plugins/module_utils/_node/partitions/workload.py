"""What a node's GPUs are for."""

from __future__ import annotations

from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..gpu import vgpu_manager
from ..host import own_files, state

CONTAINER, VGPU, PASSTHROUGH = ALL = ("container", "vm-vgpu", "vm-passthrough")
RECORD = "workload"


def current() -> str:
    """Bindings do not tell: libvirt binds a container node's GPU to VFIO for as long as a VM has it."""
    found = state.load(RECORD).get("workload") or (VGPU if vgpu_manager.installed() else CONTAINER)
    if found not in ALL:
        raise GpuError(f"{state.path(RECORD)} names the workload {found!r}. Remove it, and set gpu_workload.")
    return str(found)


def awaits_every_gpu() -> bool:
    """Return whether a switch to passthrough has yet to bind the GPUs that the previous workload had."""
    return bool(state.load(RECORD).get("awaits_every_gpu"))


def plan_record(workload: str, *, awaits_every_gpu: bool = False) -> Plan:
    result = Plan()
    if workload == CONTAINER:
        own_files.plan_remove(result, state.path(RECORD))
    else:
        pending = {"awaits_every_gpu": True} if awaits_every_gpu else {}
        own_files.plan_write(result, state.path(RECORD), state.render({"workload": workload, **pending}))
    return result
