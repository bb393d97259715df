"""Render the scripts that start NVIDIA's runtime with a config of their own, and those configs."""

from __future__ import annotations

import shlex
from typing import Any

from ..._core.errors import Refused
from ..cdi import schema
from ..gpu import toolkit
from .plugin_settings import CDI_PREFIX

MARK = "# Written by gpunode.provision."


def script(program: str, path: str = toolkit.CDI_WRAPPER) -> str:
    """Return a script that runs the runtime with a config of its own, since NVIDIA publishes no CDI-mode runtime.

    The first variable selects a config in all releases, and the second from 1.18 on.
    """
    variables = f"XDG_CONFIG_HOME={toolkit.HOMES[path]} NVIDIA_CTK_CONFIG_FILE_PATH={toolkit.config_of(path)}"
    return f'#!/bin/sh\n{MARK}\nexport {variables}\nexec {shlex.quote(program)} "$@"\n'


def config(node_config: bytes, spec_dirs: list[str]) -> str:
    """Return the node's own runtime settings, which may limit who can ask for a GPU, in CDI mode with our kind."""
    settings = toolkit.parse_config(node_config)
    try:
        table = settings.setdefault("nvidia-container-runtime", {})
        table["mode"] = "cdi"
        cdi = table.setdefault("modes", {}).setdefault("cdi", {})
        cdi.update({"default-kind": schema.GPU_KIND, "spec-dirs": spec_dirs})
        # An empty list is how annotations are turned off.
        if CDI_PREFIX not in (cdi.get("annotation-prefixes") or [CDI_PREFIX]):
            cdi["annotation-prefixes"].append(CDI_PREFIX)
    except (TypeError, AttributeError) as error:
        raise Refused(f"{toolkit.CONFIG} cannot be read as the runtime's settings: {error}. Fix it.") from error
    return copy_of(settings)


def copy_of(settings: dict[str, Any], *, ordered: bool = False) -> str:
    import tomlkit

    text = tomlkit.dumps(settings, sort_keys=ordered)
    return f"{MARK} It follows {toolkit.CONFIG}: edit that, and run the play.\n{text}"
