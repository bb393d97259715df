"""Bind PCI devices to VFIO by address, and record that so that each boot does it again."""

from __future__ import annotations

import contextlib
import fnmatch
import os
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from ...._core import consent, files
from ...._core.errors import Failed, GpuError, Refused
from ...._core.plan import Plan
from ...gpu import iommu, kmod, pci, procfs, services, usage
from ...host import records
from ...runtimes import prepared_claims
from .. import sysfs
from ..vgpu import sysfs as vgpu_sysfs
from . import groups, unbinding
from .groups import Member

DRIVER = "vfio-pci"
SWITCH_DRIVER = "nvidia-nvswitch"
PROBE = "/sys/bus/pci/drivers_probe"

Record = dict[str, dict[str, str]]
"""For each GPU, this has the ids of its group's devices by address, and of the NVSwitches that went with it."""


def load() -> Record:
    record = records.VFIO.load()
    return record["gpus"] if record else {}


def recorded_switches(record: Record) -> list[Member]:
    """Return the NVSwitches that were handed over with these GPUs."""
    recorded = {device for group in record.values() for device in group.items()}
    switches = (Member.read(switch.address) for switch in pci.nvswitches())
    return [switch for switch in switches if (switch.address, switch.ids) in recorded]


def without_devices(record: Record, addresses: Collection[str]) -> Record:
    return {gpu: {name: ids for name, ids in group.items() if name not in addresses} for gpu, group in record.items()}


def plan_record(gpus: Record) -> Plan:
    result = Plan()
    if any(gpu.address not in gpus for gpu in pci.gpus()):
        # The switches go back to the host with the first GPU.
        gpus = without_devices(gpus, {switch.address for switch in recorded_switches(gpus)})
    if gpus:
        records.VFIO.plan_save(result, {"gpus": gpus})
    else:
        records.VFIO.plan_remove(result)
    return result


def recorded_members(address: str, record: Record) -> list[Member]:
    """Return the devices that a boot binds. Addresses can shift, so each must be this card or what the play saw."""
    gpu = next((gpu for gpu in pci.gpus() if gpu.address == address), None)
    if gpu is None:
        raise Refused(f"GPU {address} is no longer on the PCI bus. Power-cycle or service the node.")
    if missing := iommu.why_missing([gpu]):
        raise Refused(missing)
    group = groups.members(address)
    for member in group:
        if not groups.is_part_of(member, record) and record[address].get(member.address) != member.ids:
            raise Refused(f"The IOMMU group of GPU {address} now also holds {member}. Run the play again.")
    return list(dict.fromkeys([*group, *recorded_switches({address: record[address]})]))


def refuse_harm(members: Iterable[Member], allow_disruption: bool) -> None:
    """Raise Refused if these devices cannot leave the host's drivers. An unbind waits for ever for an open file."""
    present = usage.Users()
    leaving = [member for member in members if not member.on_vfio]
    gpus = [member.address for member in leaving if member.driver == "nvidia"]
    for address, details in procfs.details(gpus).items():
        minor = details["minor"]
        usage.refuse_in_use(f"GPU {address}", present.of_gpu(minor))
        if given := usage.listing(prepared_claims.of_gpu(minor), present.containers_of_gpu(minor)):
            harm = f"Passing GPU {address} through would take it from {given}. Nothing was changed."
            consent.require_disruption(allow_disruption, harm)
    for member in leaving:
        if member.driver and files.peek(f"{pci.DEVICES}/{member.address}/boot_vga") == "1":
            harm = f"GPU {member.address} shows the host's console, which would go dark. Nothing was changed."
            consent.require_disruption(allow_disruption, harm, otherwise="")
    if gpus:
        usage.refuse_fabric_stop(f"Taking GPU {gpus[0]} from the driver", allow_disruption)


def plan_bind(members: Iterable[Member]) -> Plan:
    result, todo = Plan(), [member for member in dict.fromkeys(members) if not member.on_vfio]
    if todo:
        result.add(f"bind {', '.join(member.address for member in todo)} to VFIO", partial(_bind_all, todo))
    return result


def plan_release(addresses: Collection[str]) -> Plan:
    """Give these GPUs, the rest of their groups and their NVSwitches back to the host's drivers."""
    on_bus = {gpu.address for gpu in pci.gpus()}
    switches = recorded_switches({gpu: group for gpu, group in load().items() if gpu in addresses})
    members = (member for address in addresses if address in on_bus for member in groups.members(address))
    return plan_unbind([*switches, *members])


def plan_unbind(members: Iterable[Member]) -> Plan:
    result, present = Plan(), usage.Users()
    for member in dict.fromkeys(members):
        folder = f"{pci.DEVICES}/{member.address}"
        if holders := present.of_vfio(folder):
            raise Refused(
                f"{usage.listing(holders)} holds {member.address}. Nothing was changed. Stop or migrate that VM first."
            )
        if member.on_vfio or "vfio" in files.peek(f"{folder}/driver_override"):
            result.add(f"give {member.address} back to the host", partial(_move, member.address, None))
    return result


def _bind_all(members: Sequence[Member]) -> None:
    """Bind all of the devices, or none."""
    from_driver = any(member.driver in ("nvidia", SWITCH_DRIVER) for member in members)
    with services.paused(services.Pause.FOR_UNBIND) if from_driver else contextlib.nullcontext():
        tried = []
        try:
            for member in members:
                tried.append(member)
                if vgpu_sysfs.functions(member.address):
                    raise Failed(f"GPU {member.address} still has virtual functions.")
                _move(member.address, _driver_for(member.address))
        except GpuError as error:
            raise Failed(f"{error}\n{_restore(tried)}") from error


def _restore(members: Sequence[Member]) -> str:
    for member in members:
        with contextlib.suppress(GpuError):
            _move(member.address, None)
    changed = [now for member in members if (now := Member.read(member.address)).driver != member.driver]
    if changed:
        return f"These did not go back to their earlier drivers: {', '.join(map(str, changed))}."
    return "Every device has its earlier driver again."


def _move(address: str, driver: str | None) -> None:
    """Move a device to a VFIO driver, or with None to whichever of the host's takes it."""
    folder = f"{pci.DEVICES}/{address}"
    if driver and not os.path.isdir(f"/sys/bus/pci/drivers/{driver}"):
        kmod.modprobe(driver)
    sysfs.write(f"{folder}/driver_override", driver or "")
    now = Member.read(address)
    if now.driver and now.on_vfio != bool(driver):
        if now.on_vfio and usage.Users().of_vfio(folder):
            raise Failed(f"A VM has just taken {address}.")
        with unbinding.guarded(address) if now.driver == "nvidia" else contextlib.nullcontext():
            sysfs.write(f"{folder}/driver/unbind", address)
    if Member.read(address).driver is None:
        sysfs.write(PROBE, address)
    if driver and not Member.read(address).on_vfio:
        raise Failed(f"{driver} did not take {address}. The kernel log says why.")


def _driver_for(address: str) -> str:
    """Return vfio-pci, or the variant whose aliases name the device, as for the GPU of a Grace system."""
    alias = f"vfio_{files.peek(f'{pci.DEVICES}/{address}/modalias')}"
    lines = files.peek(f"/lib/modules/{os.uname().release}/modules.alias").splitlines()
    for words in (line.split() for line in lines if line.startswith("alias vfio_pci:")):
        if fnmatch.fnmatchcase(alias, words[1]) and not words[2].startswith(("vfio_pci", "nvidia")):
            return words[2]
    return DRIVER
