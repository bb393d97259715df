"""Check once more before a GPU leaves the nvidia driver, whose unbind sleeps in the kernel while the GPU is open."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from ...._core import files, wait
from ...._core.errors import Failed
from ...gpu import procfs, usage
from .. import sysfs

# A daemon that has just stopped may still be closing the GPU.
CLOSING_SECONDS = 3
MODESET = "/sys/module/nvidia_drm/parameters/modeset"


@contextlib.contextmanager
def guarded(address: str) -> Iterator[None]:
    """Wait until nothing holds the GPU, daemons included, and take the lock that a vGPU host's driver has."""
    lock = f"{procfs.GPUS}/{address}/unbindLock"
    if holder := wait.until_clear(lambda: _holder(address) or _try_lock(lock), CLOSING_SECONDS):
        raise Failed(f"GPU {address} is still held by {holder}, so its driver would never let go. Stop that first.")
    try:
        yield
    finally:
        if files.peek(lock) == "1":
            sysfs.write(lock, "0")


def _holder(address: str) -> str | None:
    details = procfs.details([address]).get(address)
    minor = details["minor"] if details else None
    holders = usage.listing(usage.Users().of_gpu(minor, daemons_too=True))
    return holders or ("a display, through nvidia_drm" if files.peek(MODESET) == "Y" else None)


def _try_lock(lock: str) -> str | None:
    """Take the lock, or return what holds the GPU instead."""
    if not os.path.exists(lock):
        return None
    sysfs.write(lock, "1")
    return None if files.peek(lock) == "1" else "something that the driver does not name"
