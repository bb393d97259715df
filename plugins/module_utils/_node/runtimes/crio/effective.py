"""Read what CRI-O's files say, and what its running daemon says."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from ...._core.errors import GpuError
from . import config, daemon

WAIT_SECONDS = 10


@dataclass(frozen=True)
class Effective:
    version: str
    running: bool
    address: str
    handlers: dict[str, str]
    """These names and binaries come from the files."""
    live_handlers: dict[str, str] | None
    """These come from the daemon, unless it is stopped or does not answer."""
    default_handler: str
    """This and `spec_dirs` are the running daemon's where it answers."""
    spec_dirs: list[str]


def observe() -> Effective | None:
    """Return None if the node has no CRI-O. Raise Refused if its config cannot be read."""
    crio = daemon.find()
    if crio is None:
        return None
    version = crio.version()
    on_disk, live = crio.settings(config.read(crio.main, crio.folder), version), None
    if crio.service.pid:
        with contextlib.suppress(GpuError):
            live = daemon.running(on_disk.address, WAIT_SECONDS)
    return Effective(
        version=version,
        running=crio.service.pid is not None,
        address=on_disk.address,
        handlers=on_disk.binaries,
        live_handlers=live.binaries if live else None,
        default_handler=(live or on_disk).default_handler,
        spec_dirs=(live or on_disk).spec_dirs,
    )
