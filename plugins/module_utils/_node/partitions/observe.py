"""Observe how GPUs are partitioned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._core.errors import Failed
from ..gpu import inventory, nvml, pci, vgpu_manager
from ..gpu.usage import Users
from . import session
from .mig import nvml as mig_nvml
from .model import Card, Instance, Profile, Vgpu, VgpuType
from .vgpu import nvml as vgpu_nvml
from .vgpu import sysfs as vgpu_sysfs


def cards(addresses: Sequence[str], timeout: float = nvml.TIMEOUT) -> tuple[dict[str, Card], dict[str, str]]:
    """Return the GPUs that answer, and why each other does not."""
    bound = {gpu.address for gpu in pci.gpus() if gpu.driver == "nvidia"}
    manager, users = vgpu_manager.installed(), Users()
    answers, errors = session.ask(
        [address for address in addresses if address in bound],
        lambda address, gpu: _read(address, gpu, manager),
        timeout,
    )
    errors.update({address: inventory.why_missing(address) for address in addresses if address not in bound})
    return {address: _card(address, answers[address], users) for address in addresses if address in answers}, errors


def card(address: str) -> Card:
    found, errors = cards([address])
    if errors:
        raise Failed(errors[address])
    return found[address]


def _read(address: str, gpu: Any, manager: bool) -> dict[str, Any]:
    import pynvml

    return {
        "name": pynvml.nvmlDeviceGetName(gpu),
        "uuid": pynvml.nvmlDeviceGetUUID(gpu),
        "minor": pynvml.nvmlDeviceGetMinorNumber(gpu),
        "pids": mig_nvml.processes(gpu),
        **mig_nvml.read(gpu),
        **({**vgpu_nvml.read(gpu), **vgpu_sysfs.read(address, vgpu_nvml.uses_functions(gpu))} if manager else {}),
    }


def _frozen(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}


def _card(address: str, answer: dict[str, Any], users: Users) -> Card:
    instances = (Instance(**_frozen(each)) for each in answer["instances"])
    parts = {
        "profiles": [Profile(**_frozen(each)) for each in answer["profiles"]],
        "instances": sorted(instances, key=lambda instance: instance.start),
        "types": [VgpuType(**each) for each in answer.get("types", ())],
        "vgpus": [],
    }
    found = Card(address, **_frozen({**answer, **parts}))
    vgpus = sorted(
        (_vgpu(found, each, users) for each in answer.get("vgpus", ())),
        key=lambda vgpu: (vgpu.function or 0, vgpu.uuid or ""),
    )
    backing = {instance_id for vgpu in vgpus for instance_id in vgpu.backing}
    slices = {profile.name: profile.slices for profile in found.profiles}
    # The compute instances under a vGPU are its guest's to change.
    whole = [replace(each, compute=(slices[each.profile],)) if each.id in backing else each for each in found.instances]
    return replace(found, vgpus=tuple(vgpus), instances=tuple(whole))


def _vgpu(found: Card, answer: dict[str, Any], users: Users) -> Vgpu:
    kind = next((kind for kind in found.types if answer["type"] in (kind.id, kind.name)), None)
    profiles = [profile.name for profile in found.profiles if kind and profile.id == kind.profile_id]
    possible = [each.id for each in found.instances if each.profile in profiles and each.id is not None]
    return Vgpu(
        type=kind.name if kind else str(answer["type"]),
        function=answer["function"],
        uuid=answer["uuid"],
        backing=(answer["instance"],) if answer["instance"] in possible else tuple(possible),
        holders=tuple(map(str, users.of_vfio(answer["folder"]))),
    )
