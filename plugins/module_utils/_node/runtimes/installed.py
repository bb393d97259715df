"""Which container runtimes a node has, and the newest CDI format they read."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core import commands, versions
from ..._core.errors import GpuError
from ..host import processes
from . import owner

# Runtime, its program, and the names its daemon runs under.
RUNTIMES = (
    ("containerd", "containerd", ("containerd",)),
    ("docker", "dockerd", ("dockerd",)),
    ("podman", "podman", ()),
    ("crio", "crio", ("crio",)),
    ("k3s", "k3s", ("k3s", "k3s-server", "k3s-agent")),
    ("rke2", "rke2", ("rke2",)),
)
# A runtime whose home folder cannot be made keeps no state in one. Podman 5 refuses a home that is a file.
NO_HOME = {"HOME": "/proc/none"}
USUAL_CDI_VERSION = "1.0.0"
# From this runtime version on, that CDI version. Earlier releases read no spec themselves.
CDI_VERSIONS = {
    "containerd": {
        "1.7": "0.5.0",
        "1.7.12": "0.6.0",
        "1.7.16": "0.7.0",
        "1.7.27": "0.8.0",
        "2.1": "1.0.0",
        "2.2.1": "1.1.0",
    },
    "crio": {"1.28": "0.6.0", "1.30": "0.7.0", "1.31": "0.8.0", "1.33": "1.0.0", "1.35": "1.1.0"},
    "docker": {"25.0": "0.6.0", "26.1": USUAL_CDI_VERSION},
    "podman": {"4.1": "0.6.0", "5.1": USUAL_CDI_VERSION},
}


@dataclass(frozen=True)
class Runtime:
    name: str
    path: str
    version: str | None
    running: bool


def find() -> list[Runtime]:
    names = {process.name for process in processes.running()}
    paths = ((name, commands.which(program), daemons) for name, program, daemons in RUNTIMES)
    return [Runtime(name, path, _version(path), not names.isdisjoint(daemons)) for name, path, daemons in paths if path]


def names() -> list[str]:
    """The runtimes that are installed or running, and the program that owns a config of theirs.

    On OpenShift a file that differs from the MachineConfig degrades the pool, so its runtimes are not ours to set up.
    """
    owned_by = owner.find()
    if owned_by == "openshift":
        return [owned_by]
    running = {process.name for process in processes.running()}
    found = [name for name, program, daemons in RUNTIMES if commands.which(program) or not running.isdisjoint(daemons)]
    return [*found, owned_by] if owned_by else found


def newest_cdi_version(runtimes: list[Runtime]) -> str:
    """The newest format that every one of these runtimes reads."""
    limits = []
    for runtime in runtimes:
        table = CDI_VERSIONS.get(runtime.name, {})
        reached = [cdi for first, cdi in table.items() if versions.key(first) <= versions.key(runtime.version or "")]
        limits += reached[-1:]
    return min(limits, key=versions.key, default=USUAL_CDI_VERSION)


def _version(path: str) -> str | None:
    try:
        return versions.find(commands.run([path, "--version"], timeout=10, env=NO_HOME).out)
    except GpuError:
        return None
