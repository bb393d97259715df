"""An open change on disk: what to write, how to take it back, and the boot unit that does so."""

from __future__ import annotations

import contextlib
import os
import shlex
from dataclasses import asdict, dataclass, field
from typing import Any

from ...host import files, program, state, systemd
from ...host.errors import NodeError
from .record import decode

NAME = "containerd-change"
PROGRAM = f"{state.FOLDER}/{NAME}.pyz"
BOOT_UNIT = "gpu-node-containerd-restore.service"
_UNIT_FILE = f"{systemd.UNIT_FOLDER}/{BOOT_UNIT}"
_UNIT_LINK = f"{systemd.UNIT_FOLDER}/multi-user.target.wants/{BOOT_UNIT}"
_NEW_LINK = f"{_UNIT_LINK}.new"
# In the order of removal. Removing the first confirms the change.
_PATHS = (state.path(NAME), _NEW_LINK, _UNIT_LINK, _UNIT_FILE, PROGRAM)


@dataclass(frozen=True)
class Change:
    """One file. Contents are encoded, and None stands for no file."""

    path: str
    old: str | None
    new: str | None
    fallback: str | None
    """What a rollback writes. It is older than `old` where the daemon never ran with that."""
    mode: int | None = None
    """For a file that has to be created."""


@dataclass
class Journal:
    executable: str
    config_path: str
    digest: str
    """Of the dump that the written files must give."""
    changes: list[Change] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Ours, to be removed once they are empty."""
    unit: str = ""
    restart: bool = False
    invocation: str = ""
    followers: list[str] = field(default_factory=list)
    address: str = ""
    expected: dict[str, Any] | None = None
    """Names of handlers and settings, and what CRI must report for them. None if CRI need not answer."""

    def open(self, bundle: bytes) -> None:
        """systemd reads the unit only at boot, so it needs no reload."""
        try:
            if systemd.booted():
                files.write(PROGRAM, program.executable(bundle), 0o700)
                files.write(_UNIT_FILE, self._boot_unit().encode(), 0o644)
                files.make_dirs(os.path.dirname(_UNIT_LINK))
                os.symlink(_UNIT_FILE, _NEW_LINK)
                files.rename(_NEW_LINK, _UNIT_LINK)
            files.write(state.path(NAME), state.render(asdict(self)).encode(), 0o600)
        except (NodeError, OSError):
            close()
            raise

    def write(self) -> None:
        for change in self.changes:
            if files.read_bytes(change.path) != decode(change.old):
                raise NodeError(f"Somebody else changed {change.path} during this run. Run again.")
        for change in self.changes:
            _put(change, change.new)
        self._prune()

    def restore(self) -> None:
        """A file that holds somebody else's later edit is left as it is."""
        for change in reversed(self.changes):
            if files.read_bytes(change.path) in (decode(change.new), decode(change.old)):
                _put(change, change.fallback)
        self._prune()

    def _prune(self) -> None:
        for folder in sorted(self.folders, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(folder)

    def _boot_unit(self) -> str:
        return (
            "[Unit]\n"
            "Description=Restore the containerd config after a change that was never confirmed\n"
            f"Before={self.unit or 'containerd.service'}\n"
            "\n[Service]\n"
            "Type=oneshot\n"
            "TimeoutStartSec=300\n"
            f"ExecStart={shlex.join(command('containerd-restore', '--boot')).replace('%', '%%')}\n"
        )


def command(*arguments: str) -> list[str]:
    """Run the private copy of gpu-node. Naming the interpreter works where policy forbids executing files in /etc."""
    return [program.interpreter(), "-I", PROGRAM, *arguments]


def load() -> Journal | None:
    data = state.load(NAME)
    return Journal(**{**data, "changes": [Change(**change) for change in data["changes"]]}) if data else None


def is_open() -> bool:
    return any(map(os.path.lexists, _PATHS))


def close() -> None:
    for path in _PATHS:
        files.remove(path)


def _put(change: Change, encoded: str | None) -> None:
    content, current = decode(encoded), files.read_bytes(change.path)
    if content == current:
        return
    if content is None:
        files.remove(os.path.realpath(change.path))
    else:
        files.write(change.path, content, change.mode if current is None else None)
