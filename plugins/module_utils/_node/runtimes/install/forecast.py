"""Foretell the set-up of a runtime that is not installed yet, from its version and the files that the node has.

The refusals are those of the real set-up, as far as they need no binary.
"""

from __future__ import annotations

import glob
import os
from typing import Any

from ...._core import versions
from ...._core.errors import Refused
from ...._core.plan import text_diff
from ...cdi import previous
from .. import podman
from ..containerd import edit
from ..containerd.runtime import ContainerdRuntime
from ..containerd_shared import config, daemon, handlers
from ..docker import runtime as docker
from ..transaction.planning import Description, Transaction


def of(name: str, version: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return what the runtime's module will return for these arguments."""
    return {"containerd": _containerd, "docker": _docker, "podman": _podman}[name](version, params)


def _containerd(version: str, params: dict[str, Any]) -> dict[str, Any]:
    runtime, path = ContainerdRuntime(), daemon.DEFAULT_CONFIG
    request = runtime.request(params)
    # A config that the node has already stays. Otherwise this stands for the package's, which declares no handler.
    found = config.load(path, versions.key(version))
    added = edit.add_handlers(edit.prepare(found, request).config, request, handlers.Claims())
    edits, names = added.config.changes_from(found), sorted(handlers.declared_in(added.config).keys() | {"runc"})
    journal = runtime.journal(unit=daemon.UNIT, restart=bool(edits) and request.restart)
    transaction = Transaction(journal, configured=True, restart_required=bool(edits))
    transaction.result.update(version=version, config_path=path, method=added.method, handlers=names)
    for target, content in edits.items():
        diff = text_diff(target, config.view(target, found.content(target)), config.view(target, content))
        transaction.described.append(Description(f"write {target}", diff))
    return {**runtime.result, **transaction.report()}


def _docker(version: str, params: dict[str, Any]) -> dict[str, Any]:
    runtime = docker.DockerRuntime()
    return {**runtime.result, **docker.plan_before_install(runtime.request(params), version).report()}


def _podman(version: str, params: dict[str, Any]) -> dict[str, Any]:
    spec = previous.completed({"path": params["spec_path"], "spec_dirs": params["spec_dirs"]})
    folders = podman.spec_dirs(version, [path for pattern in podman.CONFIGS for path in sorted(glob.glob(pattern))])
    if problem := podman.problem(version, folders, os.path.dirname(spec.target)):
        raise Refused(
            f"The distribution offers a Podman that would give no GPU, so it was not installed. {problem} "
            "Or choose another runtime in nvidia_runtime_install."
        )
    return {"changed": False, "cdi": True, "reason": "", "version": version, "spec_dirs": folders}
