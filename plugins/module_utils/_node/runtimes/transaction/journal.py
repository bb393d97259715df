"""Store an open change to a runtime's config: what to write, how to take it back, and the boot unit that does so.

Each runtime subclasses `Journal` with what it takes to tell that the change worked.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ...._core import files
from ...._core.attributes import Attributes
from ...._core.errors import Failed, GpuError
from ...host import own_files, program_file, records, state, systemd
from .. import stored
from ..stored import decode, encode

_Journal = TypeVar("_Journal", bound="Journal")


@dataclass(frozen=True)
class Change:
    """This changes one file. Contents are encoded, and None stands for no file."""

    path: str
    old: str | None
    new: str | None
    fallback: str | None
    """A rollback writes this. It is older than `old` where the daemon never ran with that."""
    mode: int | None = None
    """A file that has to be created gets this mode."""

    @classmethod
    def of(cls, path: str, old: bytes | None, new: bytes | None, mode: int | None = None) -> Change:
        return cls(path, encode(old), encode(new), encode(old), mode)


@dataclass
class Journal:
    """Fields are stored as JSON. Those of a subclass need defaults."""

    KIND: ClassVar[str]
    """This names the journal's files, units and commands, and the daemon's unit where `unit` is empty."""
    LABEL: ClassVar[str]
    """Messages call the runtime this."""
    RESTART_SECONDS: ClassVar[int] = 180
    COMEBACK_SECONDS: ClassVar[int] = 120
    """A daemon that has been restarted gets this long to answer."""

    changes: list[Change] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """These are ours, and are removed once they are empty."""
    unit: str = ""
    restart: bool = False
    invocation: str = ""
    """This start of the unit ran when the change was planned."""
    followers: list[str] = field(default_factory=list)
    """These services stop along with the unit, and are started again."""
    removed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """These are the attributes of each file that the change removes, for a rollback."""

    def verify_files(self) -> None:
        """Raise Failed unless the runtime accepts the files as they were written."""

    def reload(self) -> bool:
        """Have the daemon read its files again without a restart, if the change calls for it. Return whether it did."""
        return False

    def check_health(self, require_alive: Callable[[], None]) -> None:
        """Raise Failed unless the daemon runs with the new settings. Call `require_alive` while waiting for it."""
        raise NotImplementedError

    def await_daemon(self) -> str:
        """Wait after a rollback until the daemon answers, or raise Failed. Return its state, such as "running"."""
        raise NotImplementedError

    @classmethod
    def load(cls: type[_Journal]) -> _Journal | None:
        def build(changes: list[dict[str, Any]], **others: Any) -> _Journal:
            return cls([Change(**each) for each in changes], **others)

        record, remedy = records.change(cls.KIND), "Reboot the node, which restores the previous config"
        return stored.load(record, build, remedy) if record.exists() else None

    @classmethod
    def path(cls) -> str:
        return records.change(cls.KIND).path

    @classmethod
    def refuse_anothers_unit(cls) -> None:
        own_files.refuse_anothers(cls._paths()[3:4])

    @classmethod
    def is_open(cls) -> bool:
        return any(map(os.path.lexists, cls._paths()))

    @classmethod
    def close(cls) -> None:
        for path in cls._paths():
            files.remove(path)

    @classmethod
    def program_path(cls) -> str:
        return f"{state.FOLDER}/{cls.KIND}-change.pyz"

    @classmethod
    def command(cls, verb: str, *arguments: str) -> list[str]:
        """Run the private copy of gpu-node. Naming the interpreter works where policy forbids executing in /etc."""
        return [program_file.interpreter(), "-I", cls.program_path(), f"{cls.KIND}-{verb}", *arguments]

    def open(self, bundle: bytes) -> None:
        """Install the boot unit and save the journal. systemd reads the unit only at boot, so it needs no reload."""
        _record, new_link, link, unit_file, private_copy = self._paths()
        try:
            if systemd.booted():
                files.write(private_copy, program_file.executable(bundle), 0o700)
                files.write(unit_file, self._boot_unit().encode(), 0o644)
                files.make_dirs(os.path.dirname(link))
                os.symlink(unit_file, new_link)
                files.rename(new_link, link)
            self.save()
        except (GpuError, OSError):
            self.close()
            raise

    def save(self) -> None:
        going = (change.path for change in self.changes if change.new is None and os.path.exists(change.path))
        self.removed = {path: Attributes.of(path).encode() for path in going}
        records.change(self.KIND).save(self, 0o600)

    def write(self) -> None:
        for change in self.changes:
            if files.read_bytes(change.path) != decode(change.old):
                raise Failed(f"Somebody else changed {change.path} during this run. Run again.")
        for change in self.changes:
            _put(change, change.new)
        self._prune()

    def restore(self) -> None:
        """Put the old files back. A file that holds somebody else's later edit is left as it is."""
        for change in reversed(self.changes):
            # CRI-O reads every file in its folder, a half-written one too.
            with contextlib.suppress(OSError):
                files.tidy(change.path)
            if files.read_bytes(change.path) in (decode(change.new), decode(change.old)):
                _put(change, change.fallback, self.removed.get(change.path))
        self._prune()

    @classmethod
    def _paths(cls) -> tuple[str, str, str, str, str]:
        """Return its files in the order of removal. Removing the first confirms the change."""
        unit = f"gpu-node-{cls.KIND}-restore.service"
        link = f"{systemd.UNIT_FOLDER}/multi-user.target.wants/{unit}"
        return cls.path(), f"{link}.new", link, f"{systemd.UNIT_FOLDER}/{unit}", cls.program_path()

    def _prune(self) -> None:
        for folder in sorted(self.folders, reverse=True):
            files.remove_if_empty(folder)

    def _boot_unit(self) -> str:
        return (
            "[Unit]\n"
            f"Description=Restore the {self.LABEL} config after a change that was never confirmed\n"
            f"Before={self.unit or self.KIND + '.service'}\n"
            "\n[Service]\n"
            "Type=oneshot\n"
            "TimeoutStartSec=300\n"
            f"ExecStart={shlex.join(self.command('restore', '--boot')).replace('%', '%%')}\n"
        )


def missing_folders(paths: list[str]) -> list[str]:
    """Return the folders that writing these files would create."""
    return [str(folder) for path in paths for folder in Path(path).parents if not folder.exists()]


def _put(change: Change, encoded: str | None, attributes: dict[str, Any] | None = None) -> None:
    content, current = decode(encoded), files.read_bytes(change.path)
    if content == current:
        return
    if content is None:
        files.remove(os.path.realpath(change.path))
    elif current is None and attributes:
        files.write(change.path, content, like=Attributes.decode(attributes))
    else:
        files.write(change.path, content, change.mode if current is None else None)
