"""Find the node's own containerd: its binary, config file and unit."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, replace

from ...._core import commands, files, versions
from ...._core.errors import GpuError
from ...host import systemd
from .. import service

UNIT = "containerd.service"
DEFAULT_CONFIG = "/etc/containerd/config.toml"

# Programs that start a containerd of their own, by a part of its binary's or config's path.
EMBEDDERS = {
    "/rancher/k3s/": "K3s",
    "/rancher/rke2/": "RKE2",
    "/run/k3s/": "K3s",
    "/k0s/": "k0s",
    "/microk8s/": "MicroK8s",
    "/run/docker/containerd/": "Docker",
    "/snap.docker/": "Docker",
}
# The same by the parent process, which holds wherever their data folder is.
_PARENTS = {"k3s": "K3s", "k3s-server": "K3s", "k3s-agent": "K3s", "rke2": "RKE2", "k0s": "k0s"}


@dataclass(frozen=True)
class Daemon:
    executable: str
    config_path: str
    unit: str | None = None
    pid: int | None = None
    address: str | None = None
    """The socket, where the command line overrides the config."""
    other_config: str | None = None
    """What the node's containerd reads, where the caller named another file."""
    embedder: str | None = None

    def version(self) -> str:
        found = versions.find(commands.run([self.executable, "--version"], timeout=30).out)
        if not found:
            raise GpuError(f"{self.executable} does not print a version. Set `executable` to containerd's binary.")
        return found

    def started_after(self, paths: list[str], slack: float = 0) -> bool:
        """Whether the running daemon has read these files as they are now."""
        ticks = files.peek(f"/proc/{self.pid}/stat").rpartition(")")[2].split()[19:20]
        if not ticks:
            return False
        started = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + int(ticks[0]) / os.sysconf("SC_CLK_TCK")
        return all(os.stat(path).st_ctime < started + slack for path in paths if os.path.exists(path))


def find(config_path: str | None = None, executable: str | None = None) -> Daemon | None:
    """What the running daemon uses, else what its unit would use. None if the node has no containerd of its own."""
    own = [daemon for daemon in _running() if not daemon.embedder]
    own.sort(key=lambda daemon: (daemon.config_path != config_path, daemon.unit != UNIT))
    daemon = own[0] if own else _from_unit()
    if daemon is None:
        binary = executable or (config_path and commands.which("containerd"))
        return Daemon(binary, config_path or DEFAULT_CONFIG) if binary else None
    daemon = replace(daemon, executable=executable or daemon.executable)
    if config_path and os.path.realpath(config_path) != os.path.realpath(daemon.config_path):
        return Daemon(daemon.executable, config_path, other_config=daemon.config_path)
    return daemon


def embedder_of(path: str) -> str | None:
    return next((name for part, name in EMBEDDERS.items() if part in path), None)


def embedded() -> list[Daemon]:
    """The running ones that a Kubernetes distribution started."""
    return [daemon for daemon in _running() if daemon.embedder not in (None, "Docker")]


def distribution() -> str | None:
    """The Kubernetes distribution on this node that brings its own containerd."""
    running = [daemon.embedder for daemon in embedded()]
    installed = [name for name in ("K3s", "RKE2") if os.path.isdir(f"/var/lib/rancher/{name.lower()}/agent")]
    return next(iter(running + installed), None)


def has_docker() -> bool:
    return _present("dockerd")


def has_kubelet() -> bool:
    return _present("kubelet")


def _present(program: str) -> bool:
    return bool(commands.which(program)) or bool(service.on_host(program))


def _embedder(daemon: Daemon, pid: int) -> str | None:
    parent = re.search(r"^PPid:\s+(\d+)", files.peek(f"/proc/{pid}/status"), re.M)
    by_parent = _PARENTS.get(files.peek(f"/proc/{parent[1]}/comm")) if parent else None
    return by_parent or embedder_of(f"{daemon.executable} {daemon.config_path} {daemon.address}")


def _running() -> list[Daemon]:
    found = []
    for process in service.on_host("containerd"):
        argv = process.argv
        if not argv[0] or {"config", "publish", "--version"} & set(argv[1:]):
            continue
        binary = service.link(process.pid, "exe").removesuffix(" (deleted)") or commands.which(argv[0]) or argv[0]
        daemon = _from_command(binary, argv, service.link(process.pid, "cwd"))
        embedder = _embedder(daemon, process.pid)
        if embedder == "K3s":
            # One program has many names there, and acts by the one that it is called with.
            daemon = replace(daemon, executable=os.path.join(os.path.dirname(binary), "containerd"))
        unit = None if embedder else service.unit_of(process.pid, UNIT)
        found.append(replace(daemon, pid=process.pid, unit=unit, embedder=embedder))
    return found


def _from_command(binary: str, argv: list[str], folder: str) -> Daemon:
    config = os.path.join(folder or "/", service.option(argv, "config", "c") or DEFAULT_CONFIG)
    return Daemon(binary, os.path.normpath(config), address=service.option(argv, "address", "a"))


def _from_unit() -> Daemon | None:
    found = service.of_unit("containerd", UNIT)
    if found is None or (distribution() and systemd.show([UNIT], "UnitFileState")[UNIT]["UnitFileState"] != "enabled"):
        return None
    return replace(_from_command(found.executable, found.arguments, found.folder), unit=UNIT)
