"""Write the programs and configs with which Docker is exempt from strict allocation."""

from __future__ import annotations

import os
import shlex

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import toolkit
from ..host import own_files
from ..runtimes import wrapper_text
from ..runtimes.docker import exemption, gpus
from . import config as toolkit_config

# dockerd looks for the hook on its PATH at each `--gpus`, and this folder comes first there.
HOOK = f"/usr/local/sbin/{gpus.LEGACY_HOOK}"


def plan(settings: toolkit_config.Settings, spec_dirs: list[str], runtime: str) -> Plan:
    """Plan copies of the toolkit's config with these settings, except those of strict allocation."""
    result = Plan()
    if not exemption.is_wanted():
        return result
    strict = () if exemption.runs_pods() else (toolkit.ACCEPT_VARIABLE, toolkit.PREFIXES)
    others = {name: value for name, value in settings.items() if name not in strict}
    config = toolkit.parse_config(toolkit_config.edit(files.read_bytes(toolkit.CONFIG) or b"", others)[0])
    text = wrapper_text.copy_of(toolkit_config.as_before(config, strict), ordered=True)
    own, cdi = toolkit.config_of(toolkit.DOCKER_RUNTIME), toolkit.config_of(toolkit.DOCKER_CDI_RUNTIME)
    own_files.plan_write(result, own, text)
    own_files.plan_write(result, cdi, wrapper_text.config(text.encode(), spec_dirs))
    hook = os.path.join(os.path.dirname(runtime), gpus.LEGACY_HOOK)
    if os.path.lexists(HOOK) and not _has_our_hook():
        raise Refused(
            f"{HOOK} exists and is somebody else's. Docker needs a script of ours there, so that --gpus goes on "
            "working under strict allocation. Move it away and run again."
        )
    if os.path.exists(hook):
        own_files.plan_write(result, HOOK, hook_script(hook, own), 0o755)
    for path in (toolkit.DOCKER_CDI_RUNTIME, toolkit.DOCKER_RUNTIME):
        own_files.plan_write(result, path, wrapper_text.script(runtime, path), 0o755)
    return result


def plan_remove_hook() -> Plan:
    result = Plan()
    if _has_our_hook():
        own_files.plan_remove(result, HOOK)
    return result


def _has_our_hook() -> bool:
    return not os.path.islink(HOOK) and wrapper_text.MARK in files.peek(HOOK)


def hook_script(hook: str, config: str) -> str:
    """Return the hook's script. Toolkit 1.17 runs it for pods too, which the path of the bundle tells apart."""
    return (
        f"#!/bin/sh\n{wrapper_text.MARK}\n"
        f'case "$(pwd -P)" in */io.containerd.runtime.v2.task/moby*/*) set -- -config {config} "$@" ;; esac\n'
        f'exec {shlex.quote(hook)} "$@"\n'
    )
