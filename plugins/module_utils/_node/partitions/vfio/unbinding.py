"""The last look before a GPU leaves the nvidia driver, whose unbind sleeps in the kernel while the GPU is open."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from ...._core import files
from ...._core.errors import GpuError
from ...gpu import procfs, usage
from .. import sysfs

# Seconds before each attempt: a daemon that has just stopped may still be closing the GPU.
DELAYS = (0, 0.2, 1, 2)
MODESET = "/sys/module/nvidia_drm/parameters/modeset"


@contextlib.contextmanager
def guarded(address: str) -> Iterator[None]:
    """Our own daemons are paused by now, so no holder is excused. Only a vGPU host's driver has the lock."""
    lock = f"{procfs.GPUS}/{address}/unbindLock"
    for delay in DELAYS:
        time.sleep(delay)
        holder = _holder(address) or (None if _take(lock) else "something that the driver does not name")
        if holder is None:
            break
    else:
        raise GpuError(f"GPU {address} is still held by {holder}, so its driver would never let go. Stop that first.")
    try:
        yield
    finally:
        if files.peek(lock) == "1":
            sysfs.write(lock, "0")


def _holder(address: str) -> str | None:
    minor = procfs.details([address]).get(address, {}).get("minor")
    holders = usage.listing(usage.Users().of_gpu(minor, daemons_too=True))
    return holders or ("a display, through nvidia_drm" if files.peek(MODESET) == "Y" else None)


def _take(lock: str) -> bool:
    if not os.path.exists(lock):
        return True
    sysfs.write(lock, "1")
    return files.peek(lock) == "1"
