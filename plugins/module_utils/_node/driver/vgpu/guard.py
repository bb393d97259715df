"""Keep the data center driver off a virtual machine with a vGPU, which only the guest driver can run."""

from __future__ import annotations

from collections.abc import Sequence

from ...._core.errors import GpuError
from ...gpu import pci, roots, vgpu_profiles
from .. import installed


def require_guest_driver(gpus: Sequence[pci.Device], found: installed.Driver | None, packages: Sequence[str]) -> None:
    """Refuse a vGPU, unless the node has a guest driver to adopt or the user's own packages name one."""
    # The data center module declines a vGPU when it probes it, so one that is bound has a module that fits.
    vgpu = next((gpu for gpu in gpus if gpu.driver != "nvidia" and vgpu_profiles.is_vgpu(gpu)), None)
    if vgpu is None or any("grid" in name for name in packages):
        return
    is_guest_driver = found is not None and found.kind == installed.GUEST
    if is_guest_driver and roots.DriverRoot().library_version:
        return
    advice = (
        "Set nvidia_vgpu_guest_src and nvidia_vgpu_guest_checksum to the guest driver of the host's vGPU release. "
        "In a cloud, the provider supplies that file, often as the GRID driver."
    )
    if found and not is_guest_driver:
        advice = f"The node has the {found}, so first remove that, as the uninstall playbook can. {advice}"
    raise GpuError(f"GPU {vgpu} is a vGPU, which the data center driver cannot run. Nothing was changed. {advice}")
