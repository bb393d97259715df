"""Read and make vGPUs in sysfs, under either interface. The driver answers the reads, so a child has to make them."""

from __future__ import annotations

import os
import re
from typing import Any

from ...._core import files
from ...._core.errors import Failed
from ...gpu import pci
from ...host import isolate
from .. import sysfs
from ..model import MDEV, VENDOR_VFIO, Vgpu, short_name

MDEVS = "/sys/bus/mdev/devices"


def functions(address: str) -> list[str]:
    """Return the addresses of a GPU's virtual functions, by number."""
    folder = f"{pci.DEVICES}/{address}"
    numbers = sorted(int(name[6:]) for name in files.listdir(folder) if re.fullmatch(r"virtfn\d+", name))
    return [str(files.link_name(f"{folder}/virtfn{number}")) for number in numbers]


def interface(parent: str) -> str | None:
    """Return the device's vGPU interface, which neither the kernel's version nor the GPU's model tells."""
    if os.path.isdir(f"{pci.DEVICES}/{parent}/mdev_supported_types"):
        return MDEV
    return VENDOR_VFIO if os.path.exists(f"{pci.DEVICES}/{parent}/nvidia/creatable_vgpu_types") else None


def read(address: str, uses_functions: bool | None) -> dict[str, Any]:
    """Read a GPU's functions and vGPUs. A T4 advertises functions that it never uses, and has types of its own."""
    if uses_functions is None:
        uses_functions = not files.listdir(f"{pci.DEVICES}/{address}/mdev_supported_types")
    own = functions(address)
    numbers: dict[str, int | None] = {address: None, **{function: number for number, function in enumerate(own)}}
    vgpus = []
    for uuid in files.listdir(MDEVS):
        folder = f"{MDEVS}/{uuid}"
        parent = os.path.basename(os.path.dirname(os.path.realpath(folder)))
        if parent in numbers:
            name = short_name(files.peek(f"{folder}/mdev_type/name"))
            vgpus.append({"type": name, "function": numbers[parent], "uuid": uuid, **_whereabouts(folder)})
    for function in own:
        folder = f"{pci.DEVICES}/{function}"
        type_id = pci.number(f"{folder}/nvidia/current_vgpu_type")
        if type_id:
            vgpus.append({"type": type_id, "function": numbers[function], "uuid": None, **_whereabouts(folder)})
    return {
        "total_functions": (uses_functions and pci.number(f"{pci.DEVICES}/{address}/sriov_totalvfs")) or 0,
        "functions": own,
        "interface": interface(own[0] if own else address),
        "vgpus": vgpus,
    }


def _whereabouts(folder: str) -> dict[str, Any]:
    return {"instance": pci.number(f"{folder}/nvidia/gpu_instance_id"), "folder": folder}


def folder_of(address: str, vgpu: Vgpu) -> str:
    """Return the sysfs folder of a vGPU that exists."""
    return f"{MDEVS}/{vgpu.uuid}" if vgpu.uuid else f"{pci.DEVICES}/{_parent(address, vgpu)}"


def create(address: str, vgpu: Vgpu) -> None:
    parent = _parent(address, vgpu)
    folder, kind = f"{pci.DEVICES}/{parent}", interface(parent)
    if kind is None:
        raise Failed(f"{parent} offers no vGPU types. `journalctl -u nvidia-vgpud -u nvidia-vgpu-mgr` may say why.")
    creatable = isolate.call(folder, lambda: _creatable(folder, kind), sysfs.SECONDS)
    if vgpu.type not in creatable:
        raise Failed(
            f"GPU {address} has no room for vGPU {vgpu}. It can still take: {', '.join(creatable) or 'nothing'}."
        )
    if kind == MDEV:
        sysfs.write(f"{folder}/mdev_supported_types/{creatable[vgpu.type]}/create", str(vgpu.uuid))
    else:
        sysfs.write(f"{folder}/nvidia/current_vgpu_type", creatable[vgpu.type])


def remove(address: str, vgpu: Vgpu) -> None:
    name, value = ("remove", "1") if vgpu.uuid else ("nvidia/current_vgpu_type", "0")
    sysfs.write(f"{folder_of(address, vgpu)}/{name}", value)


def _parent(address: str, vgpu: Vgpu) -> str:
    own = functions(address)
    if vgpu.function is not None and vgpu.function >= len(own):
        raise Failed(f"GPU {address} has {len(own)} virtual functions, so none for vGPU {vgpu}.")
    return address if vgpu.function is None else own[vgpu.function]


def _creatable(folder: str, kind: str) -> dict[str, str]:
    """Return the types that fit now, each with what selects it."""
    if kind == VENDOR_VFIO:
        rows = re.findall(r"^\s*(\d+)\s*:(.+)$", files.peek(f"{folder}/nvidia/creatable_vgpu_types"), re.MULTILINE)
        return {short_name(name): type_id for type_id, name in rows}
    types = f"{folder}/mdev_supported_types"
    free = [name for name in files.listdir(types) if pci.number(f"{types}/{name}/available_instances")]
    return {short_name(files.peek(f"{types}/{name}/name")): name for name in free}
