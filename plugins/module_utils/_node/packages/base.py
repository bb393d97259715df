"""Define packages, their specs and versions, and the helpers that every package manager uses."""

from __future__ import annotations

import fcntl
import fnmatch
import os
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..._core import commands, wait
from ..host import records
from .recipes import DRIVER_STACK

LOCK_WAIT = 300

# It returns the versions of a package, newest first.
Offers = Callable[[str], list[str]]
# Before an install, it is given the packages that will be added, and the specs that were asked for.
Note = Callable[[set[str], Sequence[str]], None]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    held: bool = False
    configured: bool = True


@dataclass(frozen=True)
class Change:
    """This is what an install would do."""

    coming: list[Package]
    going: set[str]


def upstream(version: str) -> str:
    """Return a version without its epoch and revision, and without the kernel that SUSE adds to a module's."""
    return version.rpartition(":")[2].rsplit("-", 1)[0].partition("_k")[0]


def is_driver_version(version: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d\d(\.\d+){1,2}", upstream(version)))


def is_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def is_part(name: str) -> bool:
    """Return whether a package has the name of a part of a driver, or of the toolkit."""
    return is_any(name.lower(), DRIVER_STACK)


def exactly(name: str, version: str, offered: Offers) -> str | None:
    """Return the spec of a package in this upstream version, if it is on offer."""
    return next((f"{name}={each}" for each in offered(name) if upstream(each) == version), None)


def name_of(spec: str) -> str:
    """Return the name in a spec, which is `name`, or `name=version` with a version as it is on offer."""
    return spec.partition("=")[0]


def added() -> list[str]:
    """Return the packages that our installs added, dependencies included."""
    return (records.PACKAGES.load() or {}).get("packages", [])


def added_by_name() -> list[str]:
    """Return those of the added packages that we asked for by name."""
    return (records.PACKAGES.load() or {}).get("named", [])


def note_added(new: set[str], specs: Sequence[str]) -> None:
    """Record the packages that an install will add. It is called first, since the install may be cut off."""
    if new:
        named = new.intersection(map(name_of, specs))
        records.PACKAGES.save({"packages": sorted(new.union(added())), "named": sorted(named.union(added_by_name()))})


def is_locked(path: str) -> bool:
    """Return whether a lock is held. Taking it to find out could fail the package manager that wants it."""
    if not os.path.exists(path):
        return False
    with open(path, "rb") as stream:
        answer = fcntl.fcntl(stream, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    return bool(struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK)


def run_when_free(
    argv: Sequence[str], timeout: float, env: Mapping[str, str] | None, contended: Callable[[commands.Result], object]
) -> commands.Result:
    """Run a command, and again for a limited time while it fails because another package manager holds a lock."""
    for _left in wait.attempts(LOCK_WAIT, 2):
        result = commands.run(argv, timeout=timeout, check=False, env=env)
        if not (result.code and contended(result)):
            break
    return result


def has_headers(release: str | None = None) -> bool:
    return os.path.exists(f"/lib/modules/{release or os.uname().release}/build/Makefile")
