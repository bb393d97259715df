"""The ways to run the probe: in a container through containerd, or on the host."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from ..._core import commands
from ..._core.errors import Failed, GpuError
from ..cdi.devices import Device
from ..gpu import toolkit
from ..gpu.roots import NVML, DriverRoot
from ..runtimes.containerd.effective import Effective
from ..runtimes.containerd_shared.settings import Handler
from . import rootfs

NAMESPACE = "gpu-node-verify"
WORK = "/run/gpu-node/verify"


class IdleError(Failed):
    """The runtime was stopped or lacks its client, so nothing shows that its set-up is wrong."""


class NoHandlerError(Failed):
    """The running daemon lacks a handler, which a restart may give it."""


class PendingError(IdleError, NoHandlerError):
    """The runtime's files have the handlers, and it has not been restarted since."""


@dataclass(frozen=True)
class Route:
    """One handler, and the kind of device name that it takes."""

    name: str
    handler: Handler
    strategy: str


ON_HOST = Route("host", Handler("", "", {}), "uuid")


class Host:
    def __init__(self, bundle: bytes, root: DriverRoot, timeout: float) -> None:
        self.bundle, self.root, self.timeout = bundle, root, timeout
        self.numbers = itertools.count()

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """The caller holds the node lock, so whatever is found here was left by a run that was killed."""
        self.clean()
        try:
            rootfs.build(f"{WORK}/template", self.bundle)
            yield
        finally:
            self.clean()

    def clean(self) -> None:
        shutil.rmtree(WORK, ignore_errors=True)

    def require_plain_container(self) -> None:
        """After a failure, raise Failed if the runtime is out of order, whatever the GPUs."""

    def run(self, device: Device, route: Route) -> commands.Result:
        libraries = [self.root.library(name) or name for name in (NVML, "libcuda.so.1")]
        argv = [*probe(f"{WORK}/template", device), *libraries]
        return commands.run(argv, timeout=self.timeout, check=False, env={"CUDA_VISIBLE_DEVICES": device.uuid})


class Containerd(Host):
    """The running daemon and its shim start the container, in a namespace that Kubernetes and Docker do not see."""

    def __init__(self, bundle: bytes, root: DriverRoot, timeout: float, containerd: Effective) -> None:
        super().__init__(bundle, root, timeout)
        if not containerd.ctr:
            raise Failed("containerd's own client, ctr, is not installed, so no test container can be started.")
        self.ctr = [*containerd.ctr, "--address", containerd.address, "--namespace", NAMESPACE]
        self.flags = [f"--mount=type=bind,src={path},dst={path},options=rbind:ro" for path in rootfs.host_paths()]
        self.flags += ["--cap-add=CAP_SYS_ADMIN"] if toolkit.needs_privilege() else []

    def clean(self) -> None:
        with contextlib.suppress(GpuError):
            for name in commands.run([*self.ctr, "containers", "list", "--quiet"], timeout=20).out.split():
                commands.run([*self.ctr, "tasks", "delete", "--force", name], timeout=20, check=False)
                commands.run([*self.ctr, "containers", "delete", name], timeout=20, check=False)
            commands.run([*self.ctr, "namespaces", "remove", NAMESPACE], timeout=20, check=False)
        super().clean()

    def run(self, device: Device, route: Route) -> commands.Result:
        name = f"probe-{os.getpid()}-{next(self.numbers)}"
        # Each container gets its own root: links and mount points of one must not help the next.
        folder = shutil.copytree(f"{WORK}/template", f"{WORK}/{name}", symlinks=True)
        argv = [*self.ctr, "run", "--rm", "--rootfs", *self.flags, *_handler_flags(route.handler, name)]
        argv += [f"--env=NVIDIA_VISIBLE_DEVICES={device.name(route.strategy)}", folder, name, *probe("", device)]
        return commands.run(argv, timeout=self.timeout, check=False)


def probe(folder: str, device: Device) -> list[str]:
    mode = "no-context" if device.busy else "context"
    return [rootfs.python(), "-S", "-E", "-B", f"{folder}{rootfs.PROBE_FOLDER}/probe.py", device.uuid, mode]


def _handler_flags(handler: Handler, name: str) -> list[str]:
    options = handler.options
    flags = [f"--runtime={handler.runtime_type}"]
    flags += [f"--runc-binary={handler.binary}"] if handler.binary else []
    flags += [f"--runc-root={options['Root']}"] if options.get("Root") else []
    flags += ["--no-pivot"] if options.get("NoPivotRoot") else []
    if options.get("SystemdCgroup"):
        flags += ["--runc-systemd-cgroup", f"--cgroup=system.slice:{NAMESPACE}:{name}"]
    return flags
