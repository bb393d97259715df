"""GPUs that a virtual machine cannot be given."""

from __future__ import annotations

from collections.abc import Iterator

from ...._core.finding import Finding, site
from ...gpu import iommu, pci
from ...partitions.vfio import binding as vfio_binding
from ...partitions.vfio import groups
from ..node import Node


def check(node: Node) -> Iterator[Finding]:
    if node.nested():
        return
    divided = [gpu for gpu in node.gpus() if node.is_vgpu_host() and uses_functions(node, gpu)]
    outside = [gpu for gpu in (*node.for_machines(), *divided) if gpu.iommu_group is None]
    if outside:
        boot = iommu.Boot.read()
        ours = bool(divided or vfio_binding.load()) and not boot.obstacle
        yield Finding(
            "iommu-off",
            "pci",
            str(iommu.finding(outside)),
            [f"{gpu} has no iommu_group" for gpu in outside] + [f"Kernel arguments: {' '.join(boot.arguments)}"],
            boot.obstacle or f"The kernel needs the argument {iommu.INTEL_ON}, and a reboot.",
            site(gpu_allow_reboot=True) if ours else None,
        )
    for gpu in (gpu for gpu in node.for_machines() if gpu not in outside):
        yield from _binding(gpu)


def uses_functions(node: Node, gpu: pci.Device) -> bool:
    """Before Ampere, vGPUs are made on the card itself, even where it advertises virtual functions."""
    has_functions = gpu.address in node.details() and bool(node.details()[gpu.address]["total_vfs"])
    return has_functions and gpu.architecture not in ("maxwell", "pascal", "volta", "turing")


def _binding(gpu: pci.Device) -> Iterator[Finding]:
    held = [each for each in groups.members(gpu.address) if each.driver not in (None, "pci-stub") and not each.on_vfio]
    if not gpu.passed_through:
        yield Finding(
            "vfio-not-bound",
            "pci",
            f"GPU {gpu.address} is meant for a virtual machine, but is not bound to vfio-pci.",
            [f"Its driver is {gpu.driver or 'none'}"],
            "Run `gpu-node apply` if this collection passed it through; otherwise list it in nvidia_vfio_gpus.",
        )
    elif held:
        own = all(groups.is_part_of(each, [gpu.address]) for each in held)
        others = [each.address for each in pci.gpus() if each.passed_through]
        every = len(others) == len(pci.gpus())
        variables = {"gpu_workload": "vm-passthrough"} if every else {"nvidia_vfio_gpus": others}
        yield Finding(
            "iommu-group-shared",
            "pci",
            f"No virtual machine can start with GPU {gpu.address}: the host still drives a part of its IOMMU group.",
            [f"Group {gpu.iommu_group} also holds {each}" for each in held],
            "The whole group must be on vfio-pci."
            + ("" if own else " If the host needs that device, move the GPU to another slot, or turn on ACS."),
            site(**variables) if own else None,
        )
