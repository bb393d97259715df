"""Recognise a node that is itself a container, as with kind. Its host owns the driver, and lends it some GPUs.

Such a node sees all of the host's GPUs in /sys and /proc. Only its device nodes and its cgroup tell which are its own.
"""

from __future__ import annotations

import os
import re

from ..._core import files, system
from ..._core.errors import Refused

CONTAINER_MARKS = ("/run/systemd/container", "/.dockerenv", "/run/.containerenv")
KIND = "/kind"
OWNER = "the host of this container"
_LENT = re.compile(r"^(?:\S+ ){4}(?:\S*/libnvidia-ml\.so\.[\d.]+|/proc/driver/nvidia/params) ", re.MULTILINE)


def is_nested() -> bool:
    """Return whether this is a container with a lent driver, which is mounted file by file."""
    if system.HOST_ROOT or not any(map(os.path.exists, CONTAINER_MARKS)):
        return False
    return os.path.isdir(KIND) or bool(_LENT.search(files.peek("/proc/self/mountinfo")))


def refuse(work: str) -> None:
    if is_nested():
        raise Refused(f"This node is a container, and {work} would change its host's GPUs. Do that on the host.")
