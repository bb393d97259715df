"""The vfio module binds GPUs to VFIO for virtual machines, and gives them back."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import GpuError, Refused
from ..._core.plan import Plan
from ..gpu import fabric_mode, iommu, pci, services, switches
from ..host.lock import converge
from ..partitions import request_values, workload
from ..partitions.request import Entry
from ..partitions.vfio import binding as vfio_binding
from ..partitions.vfio import groups
from . import persistence, selection, unpartition


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    if values["state"] == "present" and values["gpus"] != []:
        persistence.refuse_transient(values)
    result = converge(partial(_plan, values), check=check).report()
    return {**result, "gpus": [_described(address) for address in result["gpus"]]}


def named(gpus: Any) -> selection.Selection:
    try:
        names = request_values.gpus(gpus[0] if len(gpus) == 1 else gpus) if gpus else ()
    except GpuError as error:
        raise Refused(f"The list of GPUs to pass through cannot be used: {error}.") from None
    if any(name.upper().startswith("GPU-") for name in names or ()):
        raise Refused("Name GPUs to pass through by PCI address: one that is bound to VFIO tells no UUID.")
    return selection.Selection() if names == () else selection.select([Entry(names, (), {})])


def _plan(values: dict[str, Any]) -> Plan:
    before, allow = vfio_binding.load(), values["allow_disruption"]
    if values["gpus"] is None and not before and not values["default_all"]:
        raise Refused("No GPU is named, and none is on record. List PCI addresses in nvidia_vfio_gpus, or `all`.")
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
        if others := {member.address for member in groups.members(gpu)} & {*staying, *binding}:
            raise Refused(f"GPU {gpu} shares its IOMMU group with GPU {min(others)}, so both go back or neither.")
    if missing := iommu.why_missing(list(binding.values())):
        raise Refused(missing)
    passed = [*staying, *binding]
    vfio_binding.refuse_harm([member for gpu in binding for member in groups.members(gpu)[:1]], allow)
    nvswitches = _switches_to_bind(before, passed, values["leave_nvswitches"], persist=values["persist"])
    fabric = [member for switch in nvswitches for member in groups.to_hand_over(switch, [*passed, *nvswitches])]
    handed = {gpu: [*groups.to_hand_over(gpu, [*passed, *nvswitches]), *fabric] for gpu in binding}
    members = list(dict.fromkeys(member for group in handed.values() for member in group))
    vfio_binding.refuse_harm([member for member in members if member.address not in binding], allow)

    result = services.plan_resume()
    result.warnings, result.result = chosen.warnings, {"gpus": sorted({*staying, *binding})}
    work = vfio_binding.plan_release(releasing)
    returning = [switch for switch in vfio_binding.recorded_switches(before) if switch.address not in nvswitches]
    if not releasing:
        work.extend(vfio_binding.plan_unbind(returning))
    work.extend(unpartition.plan(list(binding), allow, partial(vfio_binding.plan_bind, members)))
    staying = vfio_binding.without_devices(staying, {switch.address for switch in returning})
    after = {**staying, **{gpu: {member.address: member.ids for member in group} for gpu, group in handed.items()}}
    result.extend(work)
    # Last, so that a binding which failed is never recorded.
    unlisted = {gpu: group for gpu, group in staying.items() if gpu not in listed}
    result.extend(vfio_binding.plan_record(after if values["persist"] else unlisted))
    if values["persist"] and workload.awaits_every_gpu():
        result.extend(workload.plan_record(workload.PASSTHROUGH))
    bundle = values["bundle"] if values["persist"] and after else None
    return persistence.finish(result, bool(work.steps), bundle, allow)


def _switches_to_bind(
    before: vfio_binding.Record, after: Collection[str], leave: bool | None, *, persist: bool
) -> list[str]:
    """Return the switches that are to be ours on VFIO once the GPUs `after` are. With `leave` as None, a choice stays.

    Raise Refused if they would have to stay with the host, and nobody has provided for that.
    """
    ours = [switch.address for switch in vfio_binding.recorded_switches(before)]
    if leave is None and set(after) == set(before):
        return ours
    if not after or (bool(before) and not ours if leave is None else leave):
        return []
    if not (ours or switches.any_managed()) or fabric_mode.shares_switches():
        return []
    staying = [gpu.address for gpu in pci.gpus() if gpu.address not in after]
    if staying:
        cause = f"GPU {staying[0]} stays with it"
    elif switches.bridges():
        cause = "they are managed through network cards, which are not handed over"
    elif not persist:
        cause = "they are handed over only with GPUs that are recorded"
    else:
        return [switch.address for switch in pci.nvswitches() if switch.address in ours or not switch.passed_through]
    raise Refused(
        f"The NVSwitches would stay with this host, since {cause}. CUDA in a VM would then fail with error 802. "
        f"Nothing was changed. Run the fabric manager with FABRIC_MODE={fabric_mode.SHARED}, or load the driver in "
        "each VM with NVreg_NvLinkDisable=1 and set nvidia_vfio_leave_nvswitches to true."
    )


def _described(address: str) -> dict[str, Any]:
    group = files.link_name(f"{pci.DEVICES}/{address}/iommu_group")
    members = groups.members(address) if group else []
    return {
        "pci_address": address,
        "driver": members[0].driver if members else None,
        "iommu_group": int(group) if group else None,
        "devices": [member.address for member in members],
    }
