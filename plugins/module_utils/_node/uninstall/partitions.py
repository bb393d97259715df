"""Make the declared GPUs whole and the host's again, and give other owners their place back."""

from __future__ import annotations

from functools import partial

from ..._core.plan import Plan
from ..gpu import pci
from ..host import backups, records
from ..kernel import iommu
from ..partitions import observe, owners, record
from ..partitions.vfio import binding as vfio_binding
from ..workloads import persistence, unpartition


def plan(allow_disruption: bool, *, keeps_spec: bool, every_gpu: bool) -> Plan:
    """Plan to undo the layouts and bindings. A GPU with only its functions on record may have other people's vGPUs.

    It stays as it is, except with `every_gpu`, which is for when the driver goes too.
    """
    layouts, bound = record.load(), vfio_binding.load()
    declared = [address for address, layout in layouts.items() if layout.mig is not None or layout.vgpus is not None]
    # A driver that no longer answers can still be removed.
    declared += observe.cards([gpu.address for gpu in pci.gpus()])[0] if every_gpu else []
    result = unpartition.plan(declared, allow_disruption, Plan, on_record=True) if declared else Plan()
    result.extend(vfio_binding.plan_release(bound))
    if keeps_spec and (layouts or bound):
        result.add(persistence.UPDATE_SPEC, persistence.plan_spec)
    # The records go last, so that a run which is cut off can be finished.
    if layouts or declared:
        result.add(f"forget the layouts in {records.PARTITIONS.path}", partial(record.plan, {}))
    result.extend(vfio_binding.plan_record({}))
    result.extend(owners.plan_put_back())
    result.extend(backups.plan_restore(backups.PARTITIONS))
    result.extend(iommu.plan_undo())
    records.WORKLOAD.plan_remove(result)
    return result
