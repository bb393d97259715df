"""The program that runs in the test container. It stands alone beside pynvml, and prints one line of JSON.

Arguments: the UUID to use, "context" or "no-context", and optionally the paths of NVML and libcuda. A pod does not
know its device beforehand, so it gives "allocated" for the UUID.
"""

# pylint: disable=ansible-bad-function  # This is a program, not a module, so it may print.
from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any

CUDA_HINTS = {
    802: "the fabric manager is not running, or not ready",
    803: "the libraries and the kernel module differ in version",
    999: "/dev/nvidia-uvm is missing, or has a stale major number",
}
CUDA_DEVICE_UNAVAILABLE = 46


class ProbeError(Exception):
    pass


def visible_to_nvml(library: str) -> list[str]:
    """Return the UUID of each GPU, or of each MIG device where a GPU is in MIG mode."""
    import pynvml

    found = []
    try:
        ctypes.CDLL(library)
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except (OSError, pynvml.NVMLError) as error:
        raise ProbeError(f"NVML did not load: {error}") from error
    for index in range(count):
        handle = _or_none(pynvml.nvmlDeviceGetHandleByIndex, index)
        if handle is None:
            continue
        handles = [handle]
        if (_or_none(pynvml.nvmlDeviceGetMigMode, handle) or [0])[0]:
            slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle))
            handles = [_or_none(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
        found += [_or_none(pynvml.nvmlDeviceGetUUID, each) for each in handles if each is not None]
    return list(filter(None, found))


def _or_none(function: Any, *arguments: Any) -> Any:
    import pynvml

    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def use_cuda(library: str, wanted: str, context: bool) -> bool:
    """Return whether a context was opened."""
    try:
        cuda = ctypes.CDLL(library)
    except OSError as error:
        raise ProbeError(f"CUDA did not load: {error}") from error

    def call(name: str, *arguments: Any, allowed: int = 0) -> int:
        try:
            code: int = getattr(cuda, name)(*arguments)
        except AttributeError as error:
            raise ProbeError(f"{library} has no {name}") from error
        if code not in (0, allowed):
            raise ProbeError(
                f"{name} failed with CUDA error {code}" + (f": {CUDA_HINTS[code]}" if code in CUDA_HINTS else "")
            )
        return code

    count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    if count.value != 1:
        raise ProbeError(f"CUDA sees {count.value} devices instead of 1")
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetUuid_v2", identity, device)
    if identity.raw.hex() != wanted[4:].replace("-", ""):
        raise ProbeError(f"CUDA sees the device {identity.raw.hex()} instead")
    # A GPU in exclusive mode that a job has just taken is unavailable, which is no fault.
    if not context or call(
        "cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), device, allowed=CUDA_DEVICE_UNAVAILABLE
    ):
        return False
    call("cuDevicePrimaryCtxRelease_v2", device)
    return True


def look_at(uuid: str) -> tuple[bool, int | None]:
    """Return whether a device is idle, and its memory in MiB."""
    import pynvml

    handle = _or_none(pynvml.nvmlDeviceGetHandleByUUID, uuid)
    if handle is None:
        return False, None
    memory = _or_none(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return not _or_none(pynvml.nvmlDeviceGetComputeRunningProcesses, handle), memory.total >> 20 if memory else None


def main(wanted: str, mode: str, nvml: str = "libnvidia-ml.so.1", cuda: str = "libcuda.so.1") -> None:
    report: dict[str, Any] = {"nodes": [name for name in os.listdir("/dev") if name.removeprefix("nvidia").isdigit()]}
    try:
        report["visible"] = visible_to_nvml(nvml)
        if wanted == "allocated" and len(report["visible"]) == 1:
            wanted = report["visible"][0]
            idle, report["memory_mib"] = look_at(wanted)
            mode = mode if idle else "no-context"
        # A context may be opened only on the device that was found idle.
        if wanted in report["visible"]:
            report["context"] = use_cuda(cuda, wanted, mode == "context")
    except ProbeError as error:
        report["error"] = str(error)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
