"""Where the NVSwitches go when GPUs are passed through. Without a fabric, CUDA in a VM fails with error 802."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.errors import GpuError
from ..gpu import fabric_mode, pci, switches
from ..partitions.vfio import binding as vfio_binding


def to_hand_over(
    before: vfio_binding.Record, after: Collection[str], leave: bool | None, *, persist: bool
) -> list[str]:
    """Return the switches that are to be ours on VFIO once the GPUs `after` are. With `leave` as None, a choice stays.

    Raises GpuError if they would have to stay with the host, and nobody has provided for that.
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
    raise GpuError(
        f"The NVSwitches would stay with this host, since {cause}. CUDA in a VM would then fail with error 802. "
        f"Nothing was changed. Run the fabric manager with FABRIC_MODE={fabric_mode.SHARED}, or load the driver in "
        "each VM with NVreg_NvLinkDisable=1 and set nvidia_vfio_leave_nvswitches to true."
    )
