"""Write the runtime in CDI mode that the nvidia-cdi handler runs: a script, and a config of its own."""

from __future__ import annotations

import os

from ..._core import commands, files
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..gpu import toolkit
from ..gpu.toolkit import WRAPPER_CONFIG
from ..host import own_files
from ..runtimes import wrapper_text
from . import config as toolkit_config


def runtime() -> str | None:
    return commands.which("nvidia-container-runtime")


def refuse_anothers() -> None:
    if os.path.lexists(toolkit.CDI_WRAPPER) and wrapper_text.MARK not in files.peek(toolkit.CDI_WRAPPER):
        raise Refused(f"{toolkit.CDI_WRAPPER} exists and is someone else's. Move it away and run again.")


def plan(settings: toolkit_config.Settings, spec_dirs: list[str], version: str | None = None) -> Plan:
    """Plan the toolkit's config, the wrapper and its own config. `version` is the toolkit's, if it is known."""
    version, program = version or toolkit.version(), runtime()
    if version is None or program is None:
        raise Failed("The toolkit is installed, but nvidia-ctk or nvidia-container-runtime does not run.")
    result, node_config = toolkit_config.plan(settings)
    result.result.update(version=version, cdi_runtime=toolkit.CDI_WRAPPER)
    own_files.plan_write(result, WRAPPER_CONFIG, wrapper_text.config(node_config, spec_dirs))
    own_files.plan_write(result, toolkit.CDI_WRAPPER, wrapper_text.script(program), 0o755)
    return result
