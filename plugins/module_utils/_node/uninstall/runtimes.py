"""Find which runtimes have changes of ours, by their records or by the headers in their files."""

from __future__ import annotations

from ..._core import commands, files
from ..host import records
from ..runtimes import installed, k3s_service
from ..runtimes.containerd.record import DROP_IN_HEADER
from ..runtimes.containerd_shared import config, daemon
from ..runtimes.crio import daemon as crio_daemon
from ..runtimes.k3s import planner as k3s_planner
from ..runtimes.k3s.record import Record as K3sRecord

NAMES = ("containerd", "crio", "docker", "k3s", "rke2")


def changed() -> list[str]:
    """Return the runtimes that have changes of ours. One that has since been removed needs nothing."""
    present = installed.names()
    recorded = {name for name in NAMES if any(each.name.partition("-")[0] == name for each in records.present())}
    return [name for name in NAMES if name in present and (name in recorded or _has_our_header(name))]


def rancher_folders() -> dict[str, str]:
    """Return the folder of containerd's config, for each of K3s and RKE2 that is installed."""
    programs = filter(commands.which, k3s_service.LABELS)
    usual = {program: f"/var/lib/rancher/{program}/agent/etc/containerd" for program in programs}
    service = k3s_service.find()
    return {**usual, service.program: service.folder} if service else usual


def _has_our_header(name: str) -> bool:
    if name in k3s_service.LABELS:
        folder = rancher_folders().get(name)
        edits = k3s_planner.without_ours(folder, K3sRecord()) if folder else {}
        return any(content != files.read_bytes(path) for path, content in edits.items())
    if name == "containerd" and (own := daemon.find()):
        return _is_our_drop_in(config.drop_in_of(own.config_path))
    if name == "crio" and (crio := crio_daemon.find()):
        return _is_our_drop_in(crio.drop_in)
    return False


def _is_our_drop_in(path: str) -> bool:
    return files.peek(path).startswith(DROP_IN_HEADER.decode().rstrip())
