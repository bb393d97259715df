"""What every package manager has in common."""

from __future__ import annotations

import fcntl
import fnmatch
import os
import re
import struct
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..._core import commands
from ..host import state

# The record of the packages that our installs added, and of those among them that we asked for by name.
ADDED = "packages"
LOCK_WAIT = 300

# The versions of a package, newest first.
Offers = Callable[[str], list[str]]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    held: bool = False
    configured: bool = True


def upstream(version: str) -> str:
    """A package version without its epoch and revision, and without the kernel that SUSE adds to a module's."""
    return version.rpartition(":")[2].rsplit("-", 1)[0].partition("_k")[0]


def is_driver_version(version: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d\d(\.\d+){1,2}", upstream(version)))


def is_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def exactly(name: str, version: str, offered: Offers) -> str | None:
    """Return the spec of a package in this upstream version, if it is on offer."""
    return next((f"{name}={each}" for each in offered(name) if upstream(each) == version), None)


def name_of(spec: str) -> str:
    """A spec is `name`, or `name=version` with a version as it is on offer."""
    return spec.partition("=")[0]


def note_added(new: Iterable[str], specs: Sequence[str]) -> None:
    """Before the install, which may be cut off."""
    added = set(new)
    if added:
        record, additions = state.load(ADDED), {"packages": added, "named": added & set(map(name_of, specs))}
        state.save(ADDED, {key: sorted({*record.get(key, []), *names}) for key, names in additions.items()})


def is_locked(path: str) -> bool:
    """This asks without taking the lock, which could fail the package manager that wants it."""
    if not os.path.exists(path):
        return False
    with open(path, "rb") as stream:
        answer = fcntl.fcntl(stream, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    return bool(struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK)


def run_when_free(
    argv: Sequence[str], timeout: float, env: Mapping[str, str] | None, contended: Callable[[commands.Result], object]
) -> commands.Result:
    """Try again, for a limited time, while it fails because another package manager holds a lock."""
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        result = commands.run(argv, timeout=timeout, check=False, env=env)
        if not (result.code and contended(result) and time.monotonic() < deadline):
            return result
        time.sleep(2)


def has_headers(release: str | None = None) -> bool:
    return os.path.exists(f"/lib/modules/{release or os.uname().release}/build/Makefile")
