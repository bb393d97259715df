"""Read and change MIG through NVML. Everything here runs in a child of `session`, and takes and gives plain data."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...._core.errors import Failed
from ...gpu.nvml import optional

# Far beyond what any driver has. An index that the driver calls invalid may be a gap, so all are asked.
MOST_PROFILES = 64
# NVML defines fewer than ten, and each is asked of every instance.
MOST_COMPUTE_PROFILES = 16
MOST_ITEMS = 64


def read(gpu: Any) -> dict[str, Any]:
    import pynvml

    modes = optional(pynvml.nvmlDeviceGetMigMode, gpu)
    if modes is None:
        return {"mig": None, "mig_pending": None, "profiles": [], "instances": []}
    profiles = [profile for profile in (_profile(gpu, info) for info in _gpu_profiles(gpu)) if profile["starts"]]
    pids = _pids_by_instance(gpu) if modes[0] else {}
    instances = [
        _instance(handle, profile, pids)
        for profile in (profiles if modes[0] else [])
        for handle in _listed(pynvml.nvmlDeviceGetGpuInstances, gpu, profile["id"], pynvml.c_nvmlGpuInstance_t)
    ]
    return {"mig": bool(modes[0]), "mig_pending": bool(modes[1]), "profiles": profiles, "instances": instances}


def processes(device: Any) -> list[int]:
    import pynvml

    lists = (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetGraphicsRunningProcesses)
    return sorted({process.pid for function in lists for process in optional(function, device) or ()})


def set_mode(enabled: bool, gpu: Any) -> None:
    """Set the mode. A new handle has to read it back, since the driver may have reset the GPU."""
    import pynvml

    try:
        pynvml.nvmlDeviceSetMigMode(gpu, int(enabled))
    except pynvml.NVMLError as error:
        if getattr(error, "value", None) not in (pynvml.NVML_ERROR_IN_USE, pynvml.NVML_ERROR_RESET_REQUIRED):
            raise


def mode(gpu: Any) -> bool:
    import pynvml

    return bool(pynvml.nvmlDeviceGetMigMode(gpu)[0])


def create(profile_id: int, start: int, size: int, compute: tuple[int, ...], gpu: Any) -> None:
    import pynvml

    placement = pynvml.c_nvmlGpuInstancePlacement_t(start, size)
    instance = pynvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile_id, ctypes.byref(placement))
    offered = _best_by_slices(list(_compute_profiles(instance)))
    for slices in compute:
        if slices not in offered:
            sizes = ", ".join(f"{each}c" for each in sorted(offered))
            raise Failed(f"it has no {slices}c compute instance, only {sizes}")
        pynvml.nvmlGpuInstanceCreateComputeInstance(instance, offered[slices].id)


def _best_by_slices(profiles: list[Any]) -> dict[int, Any]:
    """Choose among the compute profiles of a GPU instance that have as many slices. The first wins a tie.

    One that fills the GPU instance should have the most multiprocessors, as with `nvidia-smi mig -C`. A smaller one
    must leave room for its siblings, which the profile with more multiprocessors does not.
    """
    whole = max((info.sliceCount for info in profiles), default=0)

    def merit(info: Any) -> int:
        return int(info.multiprocessorCount if info.sliceCount == whole else info.instanceCount)

    sizes = {info.sliceCount for info in profiles}
    return {size: max((info for info in profiles if info.sliceCount == size), key=merit) for size in sizes}


def destroy(instance_id: int | None, gpu: Any) -> None:
    import pynvml

    instance = pynvml.nvmlDeviceGetGpuInstanceById(gpu, instance_id)
    for _info, handle in list(_compute_instances(instance, _compute_profiles(instance))):
        pynvml.nvmlComputeInstanceDestroy(handle)
    pynvml.nvmlGpuInstanceDestroy(instance)


def _each_profile(ask: Callable[[int], Any], most: int = MOST_PROFILES) -> Iterator[Any]:
    import pynvml

    for index in range(most):
        try:
            info = optional(ask, index)
        except pynvml.NVMLError as error:
            if getattr(error, "value", None) == pynvml.NVML_ERROR_INVALID_ARGUMENT:
                continue
            raise
        if info is not None:
            yield info


def _gpu_profiles(gpu: Any) -> Iterator[Any]:
    import pynvml

    return _each_profile(lambda index: pynvml.nvmlDeviceGetGpuInstanceProfileInfo(gpu, index))


def _compute_profiles(instance: Any) -> Iterator[Any]:
    import pynvml

    shared = pynvml.NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED
    return _each_profile(
        lambda index: pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, index, shared),
        MOST_COMPUTE_PROFILES,
    )


def _profile(gpu: Any, info: Any) -> dict[str, Any]:
    import pynvml

    ask = pynvml.nvmlDeviceGetGpuInstancePossiblePlacements
    placements = optional(_listed, ask, gpu, info.id, pynvml.c_nvmlGpuInstancePlacement_t) or []
    return {
        "id": info.id,
        "name": info.name.removeprefix("MIG ").strip(),
        "slices": info.sliceCount,
        "most": info.instanceCount,
        "starts": [placement.start for placement in placements],
        "size": placements[0].size if placements else 0,
    }


def _listed(function: Callable[..., Any], parent: Any, profile_id: int, kind: Any) -> list[Any]:
    items, count = (kind * MOST_ITEMS)(), ctypes.c_uint(MOST_ITEMS)
    function(parent, profile_id, items, ctypes.byref(count))
    return list(itertools.islice(items, count.value))


def _compute_instances(instance: Any, profiles: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    import pynvml

    for info in profiles:
        ask = pynvml.nvmlGpuInstanceGetComputeInstances
        for handle in optional(_listed, ask, instance, info.id, pynvml.c_nvmlComputeInstance_t) or []:
            yield info, handle


def _instance(handle: Any, profile: dict[str, Any], pids: dict[int, list[int]]) -> dict[str, Any]:
    import pynvml

    info = pynvml.nvmlGpuInstanceGetInfo(handle)
    offered = list(_compute_profiles(handle))
    present = [kind for kind, _handle in _compute_instances(handle, offered)]

    def most_of_whole(kinds: list[Any]) -> int:
        return max((kind.multiprocessorCount for kind in kinds if kind.sliceCount == profile["slices"]), default=0)

    return {
        "profile": profile["name"],
        "start": info.placement.start,
        "compute": sorted((kind.sliceCount for kind in present), reverse=True),
        "id": info.id,
        "pids": pids.get(info.id, []),
        "multiprocessors": most_of_whole(present),
        "most_multiprocessors": most_of_whole(offered),
    }


def _pids_by_instance(gpu: Any) -> dict[int, list[int]]:
    import pynvml

    found: dict[int, list[int]] = {}
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        device = optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, index)
        if device is not None:
            found.setdefault(pynvml.nvmlDeviceGetGpuInstanceId(device), []).extend(processes(device))
    return found
