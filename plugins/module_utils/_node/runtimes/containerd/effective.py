"""Read what containerd's files say, and what its running daemon says."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass

from ...._core import commands
from ...._core.errors import GpuError
from .. import k3s_service
from ..containerd_shared import daemon, dump, settings
from ..containerd_shared.settings import Handler

WAIT_SECONDS = 10
SUSE_CTR = "containerd-ctr"


@dataclass(frozen=True)
class Effective:
    executable: str
    version: str
    config_path: str
    address: str
    running: bool
    cri_enabled: bool
    handlers: dict[str, Handler]
    """These come from the config on disk. There are none where CRI is disabled."""
    live_handlers: dict[str, Handler] | None
    """These come from the daemon, unless it is stopped or its CRI does not answer."""
    spec_dirs: list[str]
    default_handler: str = ""
    """This and `enable_cdi` are the running daemon's where it answers."""
    enable_cdi: bool | None = None
    """This is None on 1.6, which reads no specs."""
    ctr: tuple[str, ...] = ()
    """This command runs its client, without --address. It is empty if there is no client."""
    distribution: str | None = None
    """This program, such as K3s, starts it. The node's own containerd has None."""
    enable_selinux: bool = False


def observe(
    config_path: str | None = None, executable: str | None = None, *, ask_daemon: bool = True
) -> Effective | None:
    """Return the node's own containerd, if it has one. Raise Refused if containerd rejects its config."""
    found = daemon.find(config_path, executable)
    return of(found, ask_daemon=ask_daemon) if found else None


def observe_for_pods(*, ask_daemon: bool = True) -> Effective | None:
    """Return the containerd that kubelet uses: a Kubernetes distribution's, else the node's own."""
    rancher = k3s_service.find()
    found = (rancher.containerd() if rancher else None) or next(iter(daemon.embedded()), None)
    return of(found, ask_daemon=ask_daemon) if found else observe(ask_daemon=ask_daemon)


def of(found: daemon.Daemon, *, ask_daemon: bool) -> Effective:
    data = dump.of_file(found.executable, found.config_path)
    on_disk = settings.from_dump(data)
    address = found.address or settings.address(data)
    live = None
    if found.pid and ask_daemon:
        with contextlib.suppress(GpuError):
            live = settings.from_daemon(daemon.running_config(address, WAIT_SECONDS))
    return Effective(
        executable=found.executable,
        version=found.version(),
        config_path=found.config_path,
        address=address,
        running=found.pid is not None,
        cri_enabled=settings.cri_enabled(data),
        handlers=on_disk.handlers,
        live_handlers=live.handlers if live else None,
        spec_dirs=on_disk.spec_dirs,
        default_handler=(live or on_disk).default_handler,
        enable_cdi=(live or on_disk).enable_cdi,
        ctr=_ctr(found.executable),
        distribution=found.embedder,
        enable_selinux=(live or on_disk).enable_selinux,
    )


def _ctr(executable: str) -> tuple[str, ...]:
    beside = os.path.join(os.path.dirname(executable), "ctr")
    program = beside if os.access(beside, os.X_OK) else commands.which("ctr") or commands.which(SUSE_CTR)
    return (program,) if program else ()
