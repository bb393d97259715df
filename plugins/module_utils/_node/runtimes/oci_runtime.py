"""Tell whose program a handler runs, and whether that program is there."""

from __future__ import annotations

import os

from ..._core import commands
from ..._core.errors import Refused


def is_nvidia(binary: str) -> bool:
    return "nvidia" in os.path.basename(binary)


def is_operators(binary: object) -> bool:
    """Return whether the NVIDIA GPU Operator installed this program."""
    return "/nvidia/toolkit/" in str(binary)


def was_taken_from_us(binary: object, ours: object) -> bool:
    """Return whether somebody pointed our handler at another runtime. A path that leads nowhere is only damage."""
    return binary != ours and (is_operators(binary) or os.path.isfile(str(binary)))


def same_program(found: object, wanted: str) -> bool:
    """Return whether both name one file. `found` may be a bare name, which the daemon looks up on its PATH."""
    if not isinstance(found, str) or not found.isprintable():
        return False
    if os.sep not in found:
        found = commands.which(found) or os.path.join(os.path.dirname(wanted), found)
    return os.path.realpath(found) == os.path.realpath(wanted)


def is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def require_binaries(handlers: dict[str, str]) -> None:
    for name, binary in handlers.items():
        if not is_executable(binary):
            raise Refused(
                f"The binary of handler {name}, {binary}, is missing or not executable, so its containers could not "
                "start. Install it first (the nvidia_toolkit role does)."
            )
