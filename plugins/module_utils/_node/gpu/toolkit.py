"""The NVIDIA Container Toolkit as it is found on a node."""

from __future__ import annotations

import os

from ..host import commands, files, versions
from ..host.errors import NodeError

CONFIG = "/etc/nvidia-container-runtime/config.toml"
CDI_WRAPPER = "/usr/local/bin/nvidia-container-runtime.cdi"


def ctk() -> str | None:
    return commands.which("nvidia-ctk")


def version() -> str | None:
    path = ctk()
    try:
        return versions.find(commands.run([path, "--version"], timeout=10).out) if path else None
    except NodeError:
        return None


def cdi_wrapper() -> str | None:
    return CDI_WRAPPER if os.access(CDI_WRAPPER, os.X_OK) else None


def needs_privilege() -> bool:
    """Whether the runtime ignores NVIDIA_VISIBLE_DEVICES of a container without CAP_SYS_ADMIN."""
    import tomlkit

    try:
        config = tomlkit.parse(files.peek(CONFIG).lstrip("\ufeff"))
    except (tomlkit.exceptions.TOMLKitError, RecursionError):
        return False
    return not config.get("accept-nvidia-visible-devices-envvar-when-unprivileged", True)
