"""Record what a node's GPUs are for."""

from __future__ import annotations

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import vgpu_manager
from ..host import records

CONTAINER, VGPU, PASSTHROUGH = ALL = ("container", "vm-vgpu", "vm-passthrough")


def current() -> str:
    """Return the workload. Bindings do not tell, since libvirt binds a container node's GPU while a VM has it."""
    record = records.WORKLOAD.load()
    found = (record and record["workload"]) or (VGPU if vgpu_manager.installed() else CONTAINER)
    if found not in ALL:
        raise Refused(f"{records.WORKLOAD.path} names the workload {found!r}. Remove it, and set gpu_workload.")
    return str(found)


def awaits_every_gpu() -> bool:
    """Return whether a switch to passthrough has yet to bind the GPUs that the previous workload had."""
    record = records.WORKLOAD.load()
    return bool(record and record.get("awaits_every_gpu"))


def plan_record(workload: str, *, awaits_every_gpu: bool = False) -> Plan:
    result = Plan()
    if workload == CONTAINER:
        records.WORKLOAD.plan_remove(result)
    elif awaits_every_gpu:
        records.WORKLOAD.plan_save(result, {"workload": workload, "awaits_every_gpu": True})
    else:
        records.WORKLOAD.plan_save(result, {"workload": workload})
    return result
