"""Read vGPU types and mixed-size mode through NVML, which knows them with no function up and on a full card.

Everything here runs in a child of `session`.
"""

from __future__ import annotations

import contextlib
from typing import Any

from ...gpu.nvml import MIB, optional

TIME_SLICED = 0xFFFFFFFF


def read(gpu: Any) -> dict[str, Any]:
    import pynvml

    sizes = pynvml.NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_SIZES
    return {
        "types": [_type(gpu, type_id) for type_id in optional(pynvml.nvmlDeviceGetSupportedVgpus, gpu) or ()],
        "can_mix_sizes": bool(optional(pynvml.nvmlDeviceGetVgpuCapabilities, gpu, sizes)),
        "mixed_sizes": bool(optional(pynvml.nvmlDeviceGetVgpuHeterogeneousMode, gpu)),
    }


def uses_functions(gpu: Any) -> bool | None:
    import pynvml

    mode = optional(pynvml.nvmlDeviceGetHostVgpuMode, gpu)
    return None if mode is None else bool(mode == pynvml.NVML_HOST_VGPU_MODE_SRIOV)


def set_mixed_sizes(enabled: bool, gpu: Any) -> None:
    import pynvml

    pynvml.nvmlDeviceSetVgpuHeterogeneousMode(gpu, int(enabled))


def _type(gpu: Any, type_id: int) -> dict[str, Any]:
    import pynvml

    profile_id = optional(pynvml.nvmlVgpuTypeGetGpuInstanceProfileId, type_id)
    backed = profile_id not in (None, TIME_SLICED)
    # Older bindings lack this, and older drivers put one vGPU on an instance.
    ask_sharing = getattr(pynvml, "nvmlVgpuTypeGetMaxInstancesPerGpuInstance", None)
    return {
        "id": type_id,
        "full_name": pynvml.nvmlVgpuTypeGetName(type_id),
        "memory_mib": pynvml.nvmlVgpuTypeGetFramebufferSize(type_id) // MIB,
        "most": pynvml.nvmlVgpuTypeGetMaxInstances(gpu, type_id),
        "profile_id": profile_id if backed else None,
        "per_instance": (backed and ask_sharing and optional(ask_sharing, type_id)) or 1,
        "most_mixed": 0 if backed else _most_mixed(gpu, type_id),
    }


def _most_mixed(gpu: Any, type_id: int) -> int:
    import pynvml

    # Drivers differ in which form of the list they know.
    for form in ((pynvml.NVML_VGPU_PGPU_HETEROGENEOUS_MODE, 2), ()):
        with contextlib.suppress(pynvml.NVMLError):
            return int(pynvml.nvmlDeviceGetVgpuTypeSupportedPlacements(gpu, type_id, *form).count)
    return 0
