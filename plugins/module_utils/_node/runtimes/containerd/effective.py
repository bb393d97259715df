"""What containerd's files say, and what its running daemon says. Read-only."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from ...host.errors import NodeError
from . import cri, daemon, dump, settings
from .settings import Handler

__all__ = ["Effective", "Handler", "observe"]

WAIT_SECONDS = 10


@dataclass(frozen=True)
class Effective:
    executable: str
    version: str
    config_path: str
    address: str
    running: bool
    cri_enabled: bool
    handlers: dict[str, Handler]
    """From the config on disk. Empty where CRI is disabled."""
    live_handlers: dict[str, Handler] | None
    """From the daemon. None where it is stopped, or its CRI does not answer."""
    spec_dirs: list[str]


def observe(
    config_path: str | None = None, executable: str | None = None, *, ask_daemon: bool = True
) -> Effective | None:
    """None if the node has no containerd of its own. Raises NodeError if containerd rejects its config."""
    found = daemon.find(config_path, executable)
    if found is None:
        return None
    data = dump.of_file(found.executable, found.config_path)
    on_disk = settings.from_dump(data)
    address = found.address or settings.address(data)
    live = None
    if found.pid and ask_daemon:
        with contextlib.suppress(NodeError):
            live = settings.from_daemon(cri.running_config(address, WAIT_SECONDS)).handlers
    return Effective(
        executable=found.executable,
        version=found.version(),
        config_path=found.config_path,
        address=address,
        running=found.pid is not None,
        cri_enabled=settings.cri_enabled(data),
        handlers=on_disk.handlers,
        live_handlers=live,
        spec_dirs=on_disk.spec_dirs,
    )
