"""What a restart of containerd would stop."""

from __future__ import annotations

from ...._core import commands
from ...host import processes, systemd
from .. import service

_LEAVE_CONTAINERS_RUNNING = ("kubelet.service", "cri-docker.service")
_CONTROL_PLANE = ("etcd", "k3s", "rke2-server", "kube-apiserver", "kube-scheduler", "kube-controller-manager")


def of_restart(unit: str, following: list[str], *, ends_cri: bool) -> list[str]:
    """The harm, in words. Empty if every container and control plane would keep running."""
    namespaces = [service.option(process.argv, "namespace") for process in processes.containers()]
    running = [name for name in namespaces if name]
    harm = []
    kill_mode = systemd.show([unit], "KillMode")[unit]["KillMode"]
    if running and kill_mode not in ("process", "none"):
        harm.append(f"stop {len(running)} running container(s) or pod(s), because its unit has KillMode={kill_mode}")
    if ends_cri and "k8s.io" in running:
        harm.append("disable CRI under running pods")
    for name in following:
        if name.removesuffix(".service") in _CONTROL_PLANE:
            harm.append(f"restart the control plane's {name}")
        elif name == "docker.service":
            if "moby" in running and not _docker_restores():
                harm.append(f"restart {name}, which stops its containers unless live-restore is on")
        elif running and name not in _LEAVE_CONTAINERS_RUNNING:
            harm.append(f"restart {name}, which depends on it and may run containers")
    return harm


def _docker_restores() -> bool:
    if not commands.which("docker"):
        return False
    argv = ["docker", "--host", "unix:///var/run/docker.sock", "info", "--format", "{{.LiveRestoreEnabled}}"]
    return commands.run(argv, timeout=30, check=False).out.strip() == "true"
