"""The runtime in CDI mode that the nvidia-cdi handler runs: a script, and a config of its own."""

from __future__ import annotations

import os
import shlex
from typing import Any

from ..._core import commands, files
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..cdi import schema
from ..gpu import toolkit
from ..gpu.toolkit import WRAPPER_CONFIG
from ..host import own_files
from . import config as toolkit_config

ANNOTATION_PREFIX = "cdi.k8s.io/"
MARK = "# Written by gpunode.provision."


def runtime() -> str | None:
    return commands.which("nvidia-container-runtime")


def refuse_anothers() -> None:
    if os.path.lexists(toolkit.CDI_WRAPPER) and MARK not in files.peek(toolkit.CDI_WRAPPER):
        raise Refused(f"{toolkit.CDI_WRAPPER} exists and is someone else's. Move it away and run again.")


def plan(settings: toolkit_config.Settings, spec_dirs: list[str], version: str | None = None) -> Plan:
    """Plan the toolkit's config, the wrapper and its own config. `version` is the toolkit's, if it is known."""
    version, program = version or toolkit.version(), runtime()
    if version is None or program is None:
        raise Failed("The toolkit is installed, but nvidia-ctk or nvidia-container-runtime does not run.")
    result, node_config = toolkit_config.plan(settings)
    result.result.update(version=version, cdi_runtime=toolkit.CDI_WRAPPER)
    own_files.plan_write(result, WRAPPER_CONFIG, config(node_config, spec_dirs))
    own_files.plan_write(result, toolkit.CDI_WRAPPER, script(program), 0o755)
    return result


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
        if ANNOTATION_PREFIX not in (cdi.get("annotation-prefixes") or [ANNOTATION_PREFIX]):
            cdi["annotation-prefixes"].append(ANNOTATION_PREFIX)
    except (TypeError, AttributeError) as error:
        raise Refused(f"{toolkit.CONFIG} cannot be read as the runtime's settings: {error}. Fix it.") from error
    return copy_of(settings)


def copy_of(settings: dict[str, Any], *, ordered: bool = False) -> str:
    import tomlkit

    text = tomlkit.dumps(settings, sort_keys=ordered)
    return f"{MARK} It follows {toolkit.CONFIG}: edit that, and run the play.\n{text}"
