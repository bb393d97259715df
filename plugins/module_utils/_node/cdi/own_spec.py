"""Write and remove the file at the spec's path, and tell ours from somebody else's.

A regular file under /run counts as ours: each boot makes it anew, as NVIDIA's refresh unit does too. On a disk, a
hidden file beside the spec has the checksums of what we wrote.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from functools import partial

from ..._core import files
from ..._core.errors import GpuError
from ..._core.plan import Plan, text_diff
from ..host import records
from . import aside, document
from .settings import Settings

MODE = 0o644
VOLATILE = ("/run/", "/var/run/")


def is_volatile(path: str) -> bool:
    return f"{os.path.realpath(os.path.dirname(path))}/".startswith(VOLATILE)


def is_anothers(path: str) -> bool:
    if os.path.islink(path):
        return True
    content = None if is_volatile(path) else files.read_bytes(path)
    if not content:
        return False
    sums = files.peek(_sums_path(path)).split()
    return _sum(content) not in sums if sums else not _is_from_earlier_release(path, content)


def plan_write(path: str, text: str) -> Plan:
    result, content, theirs = Plan(), text.encode(), is_anothers(path)
    if theirs or Plan().write(path, content, MODE):
        old = files.read_bytes(path) or b""
        if theirs and (os.path.islink(path) or old != content):
            result.extend(aside.plan_keep(path))
        diff = text_diff(path, old.decode(errors="replace"), text)
        result.add(f"write {path}", partial(_write, path, content, b"" if theirs else old), diff)
    return result


def plan_remove(path: str) -> Plan:
    """Plan to remove our spec. Somebody else's stays."""
    result = Plan()
    if not is_anothers(path):
        result.remove(path)
    result.remove(_sums_path(path))
    return result


def plan_vacate(path: str) -> Plan:
    """Plan to leave no spec at the path. Somebody else's is set aside."""
    result = aside.plan_move(path) if is_anothers(path) else Plan()
    result.extend(plan_remove(path))
    return result


@contextlib.contextmanager
def sparing(path: str) -> Iterator[None]:
    """Let a program replace this file, and put it back afterwards if it was somebody else's."""
    theirs = is_anothers(path)
    if theirs:
        aside.plan_keep(path).apply()
    try:
        yield
    finally:
        if theirs:
            kept = aside.newest(os.path.dirname(path))[path]
            files.rename(kept, path)
            # Renaming a file to another of its own names does nothing.
            files.remove(kept)


def _write(path: str, content: bytes, ours_before: bytes) -> None:
    if not is_volatile(path):
        # With both, the spec is known as ours wherever a kill comes.
        files.write(_sums_path(path), f"{_sum(ours_before)}\n{_sum(content)}\n".encode(), MODE)
    files.write(path, content, MODE, through_link=False)


def _sums_path(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.gpu-node-sums")


def _sum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_from_earlier_release(path: str, content: bytes) -> bool:
    """Before 0.4.0 no checksum was kept. Such a spec is at the recorded path itself, and laid out as we write it."""
    import yaml

    record = records.CDI.load()
    if not record or Settings.of(record).target != path or os.path.realpath(path) != os.path.normpath(path):
        return False
    try:
        document.parse(content)
        spec = json.loads(content) if path.endswith(".json") else yaml.safe_load(content)
        return document.render(spec, path).encode() == content
    except (GpuError, ValueError, TypeError, yaml.YAMLError):
        return False
