"""Query and change rpm's database, through the rpm command."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from ...._core import commands, versions
from ...._core.errors import Failed
from .. import base
from ..base import Package
from ..interface import FileFormat

FILE_FORMAT = FileFormat(
    "rpm",
    b"\xed\xab\xee\xdb",
    ("rpm", "-qp", "--nosignature", "--nodigest", "--qf", "%{NAME} %{ARCH} %{VERSION}-%{RELEASE}"),
)
DATABASES = ("/var/lib/rpm", "/usr/lib/sysimage/rpm")
LOCKS = tuple(f"{folder}/.rpm.lock" for folder in DATABASES)
# The files that hold the packages: with SQLite, its log of changes, Berkeley DB, and SUSE's ndb.
TABLES = ("rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db")
FORMAT = "%{NAME} %{ARCH} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n"
OPERATORS = {"and", "or", "if", "else", "with", "without", "unless"}
# How rpm, dnf and zypper say that another of them is at work.
CONTENDED = re.compile(r"can't create transaction lock|already locked by \d+|System management is locked")


def package(name: str, architecture: str, version: str) -> Package:
    """Return a package. A 32-bit one has its architecture in its name, and an epoch of 0 is left out."""
    foreign = re.fullmatch(r"i[3-6]86", architecture)
    return Package(f"{name}.{architecture}" if foreign else name, version.removeprefix("0:"))


def full_name(spec: str) -> str:
    """Return a spec as rpm and dnf write it."""
    match = re.fullmatch(r"([^/=]+?)(\.i[3-6]86)?=(.+)", spec)
    return f"{match[1]}-{match[3]}{match[2] or ''}" if match else spec


def spec(each: Package) -> str:
    return f"{each.name}={each.version}"


def order(version: str) -> tuple[tuple[int, ...], ...]:
    epoch, _colon, rest = version.rpartition(":")
    return tuple(map(versions.key, (epoch or "0", *rest.split("-"))))


def instances() -> list[Package]:
    """Return all that is installed, oldest first. A kernel, or a cut-off update, can be there in several versions."""
    found = _listing(_edition()) if commands.which("rpm") else []
    return sorted((each for each in found if each.name != "gpg-pubkey"), key=lambda each: order(each.version))


def _edition() -> object:
    """Return a value that differs after each change of rpm's database, and always if that is not found."""
    found = []
    for path in (f"{folder}/{name}" for folder in DATABASES for name in TABLES):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            # A query may leave an empty log behind.
            if status.st_size:
                found.append((path, status.st_ino, status.st_size, status.st_mtime_ns))
    return tuple(found) or object()


@lru_cache(maxsize=1)
def _listing(_of_edition: object) -> list[Package]:
    return _query("--all")


def describe(path: str) -> Package:
    return _query("--nosignature", "--package", path)[0]


def _query(*words: str) -> list[Package]:
    listing = commands.run(["rpm", "--query", "--qf", FORMAT, *words], timeout=300).out
    return [package(*line.split()) for line in listing.splitlines()]


def needs(names: Collection[str]) -> list[tuple[str, str]]:
    """Return what other packages would lack without these, each with the name of that package."""
    if not names:
        return []
    result = commands.run(["rpm", "--erase", "--test", "--allmatches", "--", *names], timeout=300, check=False)
    found = parse_needs(result.err)
    if result.code and not found:
        raise Failed(f"rpm cannot work out how to remove {', '.join(names)}: {result.reason}")
    return found


def parse_needs(text: str) -> list[tuple[str, str]]:
    rows = re.findall(r"^\s+(.+) is needed by \(installed\) (\S+)-[^-\s]+-[^-\s]+\.(\w+)$", text, re.MULTILINE)
    return [(need, package(name, architecture, "").name) for need, name, architecture in rows]


def capabilities(need: str) -> set[str]:
    """Return the names in a dependency, which may be a condition such as (a >= 1 if b(x))."""
    bare = re.sub(r" [<>=]+ [^\s)]+", "", need)
    return set(re.findall(r"[^\s()]+(?:\([^\s()]*\))*", bare)) - OPERATORS


def providers(names: Collection[str]) -> set[str]:
    argv = ["rpm", "--query", "--qf", f"by {FORMAT}", "--whatprovides", "--", *names]
    rows = re.findall(r"^by (\S+) (\S+) (\S+)$", commands.run(argv, check=False).out if names else "", re.MULTILINE)
    return {package(*row).name for row in rows}


def provided_by(paths: Sequence[str]) -> set[str]:
    argv = ["rpm", "--query", "--nosignature", "--qf", "[%{PROVIDENAME}\n][%{FILENAMES}\n]", "--package", *paths]
    return set(commands.run(argv, timeout=300).out.splitlines()) if paths else set()


def paths(*query: str) -> list[str]:
    """Return the paths that a query with --list or --configfiles prints."""
    listing = commands.run(["rpm", "--query", "--nosignature", *query], timeout=300).out
    return [line for line in listing.splitlines() if line.startswith("/")]


def erase(specs: Collection[str], *, needed_too: bool = False) -> None:
    if specs:
        # Older releases find no package by a name with an epoch.
        names = [full_name(re.sub(r"=\d+:", "=", each)) for each in specs]
        forcing = ["--nodeps"] if needed_too else []
        locked(["rpm", "--erase", "--allmatches", *forcing, "--", *names], 3600)


def key_package(fingerprint: str) -> str | None:
    """Return the entry of an imported key. Its version is the end of the fingerprint, or from rpm 6 on all of it."""
    listing = commands.run(["rpm", "--query", "--qf", "%{VERSION}\n", "gpg-pubkey"], check=False).out
    return next((f"gpg-pubkey={each}" for each in listing.split() if fingerprint.lower().endswith(each)), None)


def _holder(result: commands.Result) -> str | None:
    return next(filter(CONTENDED.search, (result.err + result.out).splitlines()), None)


def locked(
    argv: Sequence[str], timeout: float, *, check: bool = True, env: Mapping[str, str] | None = None
) -> commands.Result:
    """Run rpm, dnf or zypper. While another holds a lock it is tried again, for a limited time."""
    _listing.cache_clear()
    result = base.run_when_free(argv, timeout, env, _holder)
    if result.code and (holder := _holder(result)):
        raise Failed(
            f"Another package manager has been at work for more than {base.LOCK_WAIT} s, so {argv[0]} could "
            f"not run. Run again once it is done. {holder.strip()}"
        )
    if check and result.code:
        raise Failed(f"{argv[0]} failed: {result.reason}")
    return result
