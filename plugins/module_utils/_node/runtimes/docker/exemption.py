"""Exempt Docker beside a kubelet, since its containers ask for GPUs by the variable that strict allocation ignores.

The toolkit's own config is the strict one, so that every handler of every runtime is covered. Docker gets programs
that start NVIDIA's with a config of their own. Whoever may use Docker is root, so this opens nothing.
"""

from __future__ import annotations

import os

from ...._core import commands, system
from ...gpu import toolkit
from .. import allocation, k3s_service, kubelet, oci_runtime
from ..request import DEFAULT_HANDLERS
from . import daemon, settings

# For each of the node's runtimes, the one that Docker runs in its place.
PROGRAMS = {DEFAULT_HANDLERS["nvidia"]: toolkit.DOCKER_RUNTIME, toolkit.CDI_WRAPPER: toolkit.DOCKER_CDI_RUNTIME}


def is_in_place() -> bool:
    return os.path.exists(toolkit.DOCKER_RUNTIME)


def is_wanted(*, to_come: bool = False) -> bool:
    """Return whether Docker is exempt. It stays so, because a container needs the runtime that started it."""
    if is_in_place():
        return True
    if system.IS_COS or not (to_come or commands.which("dockerd")) or not allocation.has_kubelet():
        return False
    return not runs_pods()


def runs_pods() -> bool:
    """Return whether kubelet uses Docker, or is set up to. Pods could then not be told from other containers."""
    rancher = k3s_service.find()
    by_rancher = bool(rancher and rancher.external == "docker")
    kubelets = k3s_service.with_its_kubelet(rancher, kubelet.on_host())
    return by_rancher or bool(commands.which("cri-dockerd")) or kubelet.uses_docker(kubelets)


def counterpart(binary: str | None) -> str | None:
    """Return the program that replaces a runtime of Docker's which reads a strict config."""
    return next((ours for strict, ours in PROGRAMS.items() if oci_runtime.same_program(binary, strict)), None)


def handlers(asked: dict[str, str], configured: dict[str, str], *, to_come: bool = False) -> dict[str, str]:
    """Return the runtimes that Docker is to have: those asked for, and any other that reads a strict config."""
    if not is_wanted(to_come=to_come):
        return asked
    others = {name: binary for name, binary in configured.items() if counterpart(binary)}
    return {name: counterpart(binary) or binary for name, binary in {**others, **asked}.items()}


def needs_privilege() -> bool:
    """Return whether NVIDIA's programs ignore NVIDIA_VISIBLE_DEVICES of a Docker container without CAP_SYS_ADMIN."""
    return toolkit.needs_privilege(toolkit.config_of(toolkit.DOCKER_RUNTIME) if is_in_place() else toolkit.CONFIG)


def lacking() -> list[str]:
    """Return the runtimes of Docker that strict allocation would leave without GPUs."""
    docker = daemon.find() if is_wanted() else None
    if docker is None or docker.is_snap:
        return []
    configured = settings.configured(docker.config(), docker.service.arguments, docker.version())
    return [name for name, binary in configured.runtimes.items() if counterpart(binary)]
