"""The vfio module."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..gpu import iommu, pci, services
from ..host.lock import converge
from ..partitions import request_values, workload
from ..partitions.request import Entry
from ..partitions.vfio import binding as vfio_binding
from ..partitions.vfio import groups
from . import nvswitches, persistence, selection, unpartition


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    if values["state"] == "present" and values["gpus"] != []:
        persistence.refuse_transient(values)
    result = converge(partial(_plan, values), check=check).report()
    return {**result, "gpus": [_described(address) for address in result["gpus"]]}


def named(gpus: Any) -> selection.Selection:
    try:
        names = request_values.gpus(gpus[0] if len(gpus) == 1 else gpus) if gpus else ()
    except GpuError as error:
        raise GpuError(f"The list of GPUs to pass through cannot be used: {error}.") from None
    if any(name.upper().startswith("GPU-") for name in names or ()):
        raise GpuError("Name GPUs to pass through by PCI address: one that is bound to VFIO tells no UUID.")
    return selection.Selection() if names == () else selection.select([Entry(names, (), {})])


def _plan(values: dict[str, Any]) -> Plan:
    before, allow = vfio_binding.load(), values["allow_disruption"]
    if values["gpus"] is None and not before and not values["default_all"]:
        raise GpuError("No GPU is named, and none is on record. List PCI addresses in nvidia_vfio_gpus, or `all`.")
    present = values["state"] == "present"
    switching = workload.awaits_every_gpu() or (values["default_all"] and workload.current() != workload.PASSTHROUGH)
    unnamed = list(before) if before and not (present and switching) else ["all"]
    chosen = named(unnamed if values["gpus"] is None else values["gpus"])
    listed = [*chosen.gpus, *chosen.missing]
    if not present:
        binding, releasing = {}, listed
    else:
        binding, releasing = chosen.gpus, [gpu for gpu in before if values["exclusive"] and gpu not in listed]
    staying = {gpu: group for gpu, group in before.items() if gpu not in releasing}
    for gpu in releasing:
        for other in {member.address for member in groups.members(gpu)} & {*staying, *binding}:
            raise GpuError(f"GPU {gpu} shares its IOMMU group with GPU {other}, so both go back or neither.")
    missing = iommu.why_missing(list(binding.values()))
    if missing:
        raise GpuError(missing)
    passed = [*staying, *binding]
    vfio_binding.refuse_harm([member for gpu in binding for member in groups.members(gpu)[:1]], allow)
    switches = nvswitches.to_hand_over(before, passed, values["leave_nvswitches"], persist=values["persist"])
    fabric = [member for switch in switches for member in groups.to_hand_over(switch, [*passed, *switches])]
    handed = {gpu: [*groups.to_hand_over(gpu, [*passed, *switches]), *fabric] for gpu in binding}
    members = list(dict.fromkeys(member for group in handed.values() for member in group))
    vfio_binding.refuse_harm([member for member in members if member.address not in binding], allow)

    result = services.plan_resume()
    result.warnings, result.result = chosen.warnings, {"gpus": sorted({*staying, *binding})}
    work = vfio_binding.plan_release(releasing)
    if not releasing:
        work.extend(
            vfio_binding.plan_unbind(
                each for each in vfio_binding.recorded_switches(before) if each.address not in switches
            )
        )
    work.extend(unpartition.plan(list(binding), allow, partial(vfio_binding.plan_bind, members)))
    back = {switch.address for switch in vfio_binding.recorded_switches(before)} - set(switches)
    staying = {gpu: {name: ids for name, ids in group.items() if name not in back} for gpu, group in staying.items()}
    after = {**staying, **{gpu: {member.address: member.ids for member in group} for gpu, group in handed.items()}}
    result.extend(work)
    # Last, so that a binding which failed is never recorded.
    result.extend(
        vfio_binding.plan_record(
            after if values["persist"] else {gpu: staying[gpu] for gpu in staying if gpu not in listed}
        )
    )
    if values["persist"] and workload.awaits_every_gpu():
        result.extend(workload.plan_record(workload.PASSTHROUGH))
    bundle = values["bundle"] if values["persist"] and after else None
    return persistence.finish(result, changes_gpus=bool(work.steps), bundle=bundle, allow_disruption=allow)


def _described(address: str) -> dict[str, Any]:
    group = files.link_name(f"{pci.DEVICES}/{address}/iommu_group")
    members = groups.members(address) if group else []
    return {
        "pci_address": address,
        "driver": members[0].driver if members else None,
        "iommu_group": int(group) if group else None,
        "devices": [member.address for member in members],
    }
