"""Find the node's own containerd: its binary, config file and unit."""

from __future__ import annotations

import os
import re
import shlex
import time
from dataclasses import dataclass, replace

from ...host import commands, files, processes, systemd, versions
from ...host.errors import NodeError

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

    def version(self) -> str:
        found = versions.find(commands.run([self.executable, "--version"], timeout=30).out)
        if not found:
            raise NodeError(f"{self.executable} does not print a version. Set `executable` to containerd's binary.")
        return found

    def started_after(self, paths: list[str]) -> bool:
        """Whether the running daemon has read these files as they are now."""
        ticks = files.peek(f"/proc/{self.pid}/stat").rpartition(")")[2].split()[19:20]
        if not ticks:
            return False
        started = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + int(ticks[0]) / os.sysconf("SC_CLK_TCK")
        return all(os.stat(path).st_ctime < started for path in paths if os.path.exists(path))


def find(config_path: str | None = None, executable: str | None = None) -> Daemon | None:
    """What the running daemon uses, else what its unit would use. None if the node has no containerd of its own."""
    own = [daemon for daemon in _running() if not _embedder(daemon)]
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


def distribution() -> str | None:
    """The Kubernetes distribution on this node that brings its own containerd."""
    running = [name for name in map(_embedder, _running()) if name and name != "Docker"]
    installed = [name for name in ("K3s", "RKE2") if os.path.isdir(f"/var/lib/rancher/{name.lower()}/agent")]
    return next(iter(running + installed), None)


def has_docker() -> bool:
    return _present("dockerd")


def has_kubelet() -> bool:
    return _present("kubelet")


def option(argv: list[str], *names: str) -> str | None:
    """The value of a Go-style option, which takes one dash or two, and a space or an equals sign."""
    found = None
    for word, following in zip(argv, [*argv[1:], ""]):
        name, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and name in names:
            found = value if equals else following
    return found


def _present(program: str) -> bool:
    return bool(commands.which(program)) or any(process.name == program for process in _host_processes())


def _embedder(daemon: Daemon) -> str | None:
    return embedder_of(f"{daemon.executable} {daemon.config_path} {daemon.address}")


def _host_processes() -> list[processes.Process]:
    """Root's processes outside containers, which leaves out rootless and nested runtimes."""
    found = []
    for process in processes.running():
        if process.name in ("containerd", "dockerd", "kubelet"):
            status = files.peek(f"/proc/{process.pid}/status")
            if re.search(r"^Uid:\s+0\s", status, re.M) and not re.search(r"^(NSpid:\s+\d+\t|State:\s+Z)", status, re.M):
                found.append(process)
    return found


def _running() -> list[Daemon]:
    found = []
    for process in _host_processes():
        argv = process.argv
        if process.name != "containerd" or not argv[0] or {"config", "publish", "--version"} & set(argv[1:]):
            continue
        binary = _link(process.pid, "exe").removesuffix(" (deleted)") or commands.which(argv[0]) or argv[0]
        daemon = _from_command(binary, argv, _link(process.pid, "cwd"))
        found.append(replace(daemon, pid=process.pid, unit=_unit_of(process.pid)))
    return found


def _link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def _unit_of(pid: int) -> str | None:
    """The service that exists to run this process. One that merely happens to hold it must not be restarted."""
    units = re.findall(r"/([^/\n]+\.service)(?=/|$)", files.peek(f"/proc/{pid}/cgroup"), re.M)
    if UNIT in units:
        return UNIT
    if not systemd.booted():
        return None
    states = systemd.show([UNIT, *set(units)], "MainPID")
    return next((unit for unit, state in states.items() if state["MainPID"] == str(pid)), None)


def _from_command(binary: str, argv: list[str], folder: str) -> Daemon:
    config = os.path.join(folder or "/", option(argv, "config", "c") or DEFAULT_CONFIG)
    return Daemon(binary, os.path.normpath(config), address=option(argv, "address", "a"))


def _from_unit() -> Daemon | None:
    if not systemd.booted():
        return None
    names = ("ExecStart", "UnitFileState", "Environment", "EnvironmentFiles", "WorkingDirectory")
    unit = systemd.show([UNIT], *names)[UNIT]
    command = re.search(r"path=(.*?) ; argv\[\]=(.*?) ; ", unit["ExecStart"])
    if not command or (unit["UnitFileState"] != "enabled" and distribution()):
        return None
    variables = _environment(unit)
    argv = re.sub(r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], ""), command[2]).split()
    named = next((word for word in [command[1], *argv] if os.path.basename(word) == "containerd"), "containerd")
    binary = commands.which(named)
    if not binary:
        return None
    return replace(_from_command(binary, argv, unit["WorkingDirectory"].lstrip("!-")), unit=UNIT)


def _environment(unit: dict[str, str]) -> dict[str, str]:
    lines = shlex.split(unit["Environment"])
    lines += files.peek(unit["EnvironmentFiles"].partition(" (")[0]).splitlines()
    return {name.strip(): value.strip("\"' ") for name, _equals, value in (line.partition("=") for line in lines)}
