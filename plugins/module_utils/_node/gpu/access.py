"""Tell whether a GPU's device node can be opened without opening it, which would wake the GPU and can hang."""

from __future__ import annotations

import os
import stat

MAJOR = 195
MISSING, OTHER_DEVICE, DENIED = "is missing", "is another device", "may not be opened"


def numbers(path: str) -> tuple[int, int] | None:
    """Return the major and minor of a character device."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (os.major(status.st_rdev), os.minor(status.st_rdev)) if stat.S_ISCHR(status.st_mode) else None


def obstacle(minor: int, dev_root: str = "/") -> str | None:
    """Return why a GPU's node cannot be opened. The kernel asks the device cgroup in access(2) as in open(2)."""
    path = os.path.join(dev_root, f"dev/nvidia{minor}")
    if not os.path.exists(path):
        return MISSING
    if numbers(path) != (MAJOR, minor):
        return OTHER_DEVICE
    return None if os.access(path, os.R_OK | os.W_OK) and not os.statvfs(path).f_flag & os.ST_NODEV else DENIED
