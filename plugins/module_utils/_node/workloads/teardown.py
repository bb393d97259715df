"""Take down what another workload left, from the top, and forget GPUs that are gone."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._core import consent
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..cdi import own_spec, previous
from ..driver import removal
from ..gpu import inventory, nested, pci, usage
from ..host import records
from ..partitions import record
from ..partitions.vfio import binding as vfio_binding
from ..partitions.workload import CONTAINER, PASSTHROUGH, VGPU
from ..runtimes import prepared_claims
from ..settings import record as settings_record
from . import passthrough, selection, unpartition


def plan(before: str, wanted: str, wrong_driver: bool, values: dict[str, Any]) -> Plan:
    nested.refuse(f"switching to {wanted}")
    allow, bound = values["allow_disruption"], vfio_binding.load()
    gpus = list(selection.on_the_bus())
    staying = passthrough.named(values["keep_passed_through"]).gpus
    if wanted != PASSTHROUGH and set(staying) == set(gpus):
        raise Refused(f"nvidia_vfio_gpus names every GPU, which leaves none for {wanted}. Unset it.")
    if wanted == VGPU:
        settings_record.refuse_ending_compute_mode(set(gpus) - set(staying), f"the workload {VGPU}")
    if given := usage.listing(prepared_claims.of_any_gpu(), usage.Users().containers()):
        harm = f"Switching to {wanted} would take the GPUs from {given}. Nothing was changed."
        consent.require_disruption(allow, harm)
    result = unpartition.plan([*gpus, *record.load()], allow, partial(_plan_old_software, wanted, wrong_driver, allow))
    # After the old driver has gone, or it would take them.
    if before == PASSTHROUGH and wanted != PASSTHROUGH:
        result.extend(vfio_binding.plan_release([gpu for gpu in bound if gpu not in staying]))
        result.extend(vfio_binding.plan_record({gpu: group for gpu, group in bound.items() if gpu in staying}))
    return result


def _plan_old_software(wanted: str, wrong_driver: bool, allow_disruption: bool) -> Plan:
    settings, result = previous.recorded(), Plan()
    if settings and wanted != CONTAINER:
        result.extend(own_spec.plan_vacate(settings.target))
        records.CDI.plan_remove(result)
    if wrong_driver:
        result.extend(removal.plan_remove(allow_disruption))
    elif wanted == PASSTHROUGH:
        result.extend(removal.plan_retire_daemons())
    return result


def plan_forget(addresses: list[str]) -> Plan:
    inventory.expected(addresses)  # Refuses what is not an address.
    gone = set(map(pci.normalise, addresses)) - {gpu.address for gpu in pci.gpus()}
    result = record.plan({gpu: layout for gpu, layout in record.load().items() if gpu not in gone})
    result.extend(
        vfio_binding.plan_record({gpu: group for gpu, group in vfio_binding.load().items() if gpu not in gone})
    )
    result.extend(settings_record.plan({gpu: slot for gpu, slot in settings_record.load().items() if gpu not in gone}))
    if records.GPUS.exists():
        result.extend(inventory.plan(addresses))
    return result
