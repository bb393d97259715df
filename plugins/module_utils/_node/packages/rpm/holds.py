"""Holding packages through a lock file. Our entries go on top, so that the rest stays byte for byte."""

from __future__ import annotations

from collections.abc import Collection

from ...._core import files
from . import record, rpm
from .tool import Locks


def _read(locks: Locks) -> str:
    return (files.read_bytes(locks.path()) or b"").decode(errors="surrogateescape")


def held(locks: Locks) -> set[str]:
    return set() if locks.lacks() else locks.names(_read(locks))


def in_use(locks: Locks) -> bool:
    """Whether the file has any entry, of whatever kind."""
    return any(line.strip()[:1] not in ("", "#") for line in _read(locks).splitlines())


def hold(locks: Locks, names: Collection[str]) -> None:
    """At the installed versions, in place of any earlier lock. What is not installed is let go."""
    newest = {each.name: each for each in rpm.instances() if each.name in names}
    text = _read(locks)
    current = {name for name in locks.names(text) & set(newest) if locks.entry(newest[name]) in text}
    stale = [name for name in names if name not in current]
    entries = "".join(locks.entry(newest[name]) for name in sorted(stale) if name in newest)
    _write(locks, entries + locks.without(text, stale))


def unhold(locks: Locks, names: Collection[str]) -> None:
    _write(locks, locks.without(_read(locks), list(names)))


def _write(locks: Locks, text: str) -> None:
    path = locks.path()
    if text and files.read_bytes(path) is None:
        record.add(record.LOCK_FILES, path)
    ours = path in record.get(record.LOCK_FILES)
    if ours and not text:
        files.remove(path)
        record.drop(record.LOCK_FILES, path)
    elif text != _read(locks):
        files.write(path, text.encode(errors="surrogateescape"))
