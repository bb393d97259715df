"""The NVIDIA Container Toolkit as it is found on a node."""

from __future__ import annotations

import os
from typing import Any

from ..host import commands, files, layout, state, toml_reader, versions
from ..host.errors import NodeError

CONFIG = "/etc/nvidia-container-runtime/config.toml"
CDI_WRAPPER_NAME = "nvidia-container-runtime.cdi"
CDI_WRAPPER = f"{layout.BIN}/{CDI_WRAPPER_NAME}"
WRAPPER_HOME = f"{state.FOLDER}/nvidia-cdi"
WRAPPER_CONFIG = f"{WRAPPER_HOME}/nvidia-container-runtime/config.toml"
COS_HOOK = f"{layout.COS_BIN}/nvidia-cdi-hook"
ACCEPT_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
ACCEPT_VARIABLE = "accept-nvidia-visible-devices-envvar-when-unprivileged"
# What the runtime does where its config is silent.
SWITCHES = {ACCEPT_MOUNTS: False, ACCEPT_VARIABLE: True}
MAX_CONFIG_BYTES = 64 * 1024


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


def parse_config(config: bytes, path: str = CONFIG) -> dict[str, Any]:
    if len(config) > MAX_CONFIG_BYTES:
        raise NodeError(f"{path} is larger than the limit of {MAX_CONFIG_BYTES // 1024} KiB.")
    return toml_reader.parse(config, path)


def switch(name: str) -> bool:
    """One of SWITCHES, as the node has it."""
    try:
        return bool(parse_config(files.read_bytes(CONFIG) or b"").get(name, SWITCHES[name]))
    except NodeError:
        return SWITCHES[name]


def needs_privilege() -> bool:
    """Whether the runtime ignores NVIDIA_VISIBLE_DEVICES of a container without CAP_SYS_ADMIN."""
    return not switch(ACCEPT_VARIABLE)
