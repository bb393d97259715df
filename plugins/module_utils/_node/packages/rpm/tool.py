"""Define what dnf and zypper are asked, and what they answer. The modules of those names implement `Tool`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from .. import recipes
from ..base import Change, Package, is_any, is_driver_version, is_part
from . import rpm

BUILD_TOOLS = ("dkms", "gcc*", "g++*", "make", "elf*", "*epel*")
TOGETHER = (*recipes.DRIVER_STACK, "kernel*-devel*", "kernel*-modules-extra", *BUILD_TOOLS)


@dataclass(frozen=True)
class Offer:
    package: Package
    repository: str


@dataclass(frozen=True)
class Job:
    specs: Sequence[str]
    """These may also be paths and URLs."""
    unlocked: bool = False
    erasing: bool = False
    """This lets packages go that are in the way."""
    again: bool = False
    """This is true if these very versions are installed already."""
    offline: bool = False
    trusted: bool = False
    """This is true if its files were checked before, and need no signature."""
    unfiltered: Sequence[str] = ()
    """No module stream may hide a package of these repositories."""
    apart: Apart | None = None
    """The job is solved with these lists, and not with the node's."""


@dataclass(frozen=True)
class Apart:
    """These lists are in a folder of their own, and leave the node as it is."""

    folder: str
    key: str | None = None
    """With the path of a key, only the repository in `folder`/repos is read. Otherwise the node's are."""


class Tool(Protocol):
    NAME: str
    SYSTEMS: tuple[str, ...]
    REPOSITORIES: str
    KEYS: str

    def refresh(self, apart: Apart | None) -> str | None:
        """Read the repositories, and return why one could not be read, if so."""

    def search(self, patterns: Sequence[str], apart: Apart | None) -> list[Offer]:
        """Return what the repositories offer under these patterns."""

    def solve(self, job: Job) -> Change:
        """Return what the job would change, without doing it."""

    def install(self, job: Job) -> None:
        """Carry out the job."""

    def download(self, job: Job, folder: str) -> None:
        """Download the job's packages into the folder."""

    def checks(self, signed_packages: bool) -> dict[str, bool]:
        """Return the settings for the signatures of a repository."""

    def proxy(self, url: str) -> str:
        """Return the tool's own proxy setting: a URL, DIRECT or nothing."""

    def lock_file(self) -> str:
        """Return the path of the file that holds the locks."""

    def locked_names(self, text: str) -> set[str]:
        """Return the packages that a lock file names singly. No other lock is read or changed."""

    def lock_entry(self, package: Package) -> str:
        """Return the lock of a package, as it can stand at the top of the file."""

    def without_locks(self, text: str, names: Sequence[str]) -> str:
        """Return the text of a lock file without the locks of these packages."""

    def lock_plugin_lacking(self) -> str | None:
        """Return the package without which the lock file has no effect, if the node lacks it."""

    def lock_obstacle(self) -> str | None:
        """Return why nothing can be locked on this node, if that is so."""


class Catalogue:
    """This tells what is on offer. Each question takes seconds, so related names are asked for together, and once."""

    def __init__(self, tool: Tool, apart: Apart | None = None) -> None:
        self.tool, self.apart = tool, apart
        self.answers: dict[tuple[str, ...], list[Offer]] = {}

    def __call__(self, name: str) -> list[str]:
        """Return the versions on offer, newest first."""
        found = (each.package for each in self._search(TOGETHER if is_any(name, TOGETHER) else (name,)))
        return sorted({each.version for each in found if each.name == name}, key=rpm.order, reverse=True)

    def with_drivers(self) -> list[str]:
        """Return the repositories that have a part of a driver."""
        parts = (each for each in self._search(TOGETHER) if is_part(each.package.name))
        return sorted({each.repository for each in parts if is_driver_version(each.package.version)})

    def _search(self, patterns: tuple[str, ...]) -> list[Offer]:
        if patterns not in self.answers:
            self.answers[patterns] = self.tool.search(patterns, self.apart)
        return self.answers[patterns]
