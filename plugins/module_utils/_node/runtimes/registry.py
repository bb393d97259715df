"""List every container runtime that the collection knows."""

from __future__ import annotations

from .containerd.runtime import ContainerdRuntime
from .crio.runtime import CrioRuntime
from .docker.runtime import DockerRuntime
from .interface import ManagedRuntime, Runtime
from .k3s.runtime import RancherRuntime
from .podman import PodmanRuntime

RUNTIMES: tuple[Runtime, ...] = (
    ContainerdRuntime(),
    DockerRuntime(),
    PodmanRuntime(),
    CrioRuntime(),
    RancherRuntime("k3s"),
    RancherRuntime("rke2"),
)
BY_NAME = {runtime.name: runtime for runtime in RUNTIMES}
MANAGED = [runtime for runtime in RUNTIMES if isinstance(runtime, ManagedRuntime)]
