"""What must hold before packages are installed on a busy node."""

from __future__ import annotations

from ..host.errors import NodeError
from ..runtimes import hooked
from . import apt

RUNTIME_PACKAGES = ("containerd", "cri-o", "docker", "kubelet", "moby", "podman", "slurm")


def before_installing(what: str, allow_disruption: bool) -> None:
    hooked.refuse_reload(f"Installing {what}", allow_disruption)
    unfinished = [
        name
        for name, package in apt.installed().items()
        if not package.configured and name.startswith(RUNTIME_PACKAGES)
    ]
    if unfinished and not allow_disruption:
        raise NodeError(
            f"Installing {what} would first finish the interrupted install of {', '.join(unfinished)}, which restarts "
            "that service. Run `dpkg --configure -a` when it suits you, or run again with gpu_allow_disruption=true."
        )
