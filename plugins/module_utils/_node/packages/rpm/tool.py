"""What dnf and zypper are asked, and what they answer. The modules of those names implement `Tool`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ..base import Package


@dataclass(frozen=True)
class Offer:
    package: Package
    repository: str


@dataclass(frozen=True)
class Job:
    specs: Sequence[str]
    """Also paths and URLs."""
    unlocked: bool = False
    erasing: bool = False
    """Whether packages that are in the way may go."""
    again: bool = False
    """Whether these very versions are installed already."""
    offline: bool = False
    trusted: bool = False
    """Whether its files were checked before, and need no signature."""
    unfiltered: Sequence[str] = ()
    """The repositories of which no module stream may hide a package."""


@dataclass(frozen=True)
class Change:
    coming: list[Package]
    going: set[str]


@dataclass(frozen=True)
class Apart:
    """Lists in a folder of their own, which leave the node as it is."""

    folder: str
    key: str | None = None
    """With the path of a key, only the repository in `folder`/repos is read. Otherwise the node's are."""


class Locks(Protocol):
    """One kind of lock file. Only the locks of single packages are read and changed."""

    def path(self) -> str: ...

    def names(self, text: str) -> set[str]: ...

    def entry(self, package: Package) -> str:
        """It stands at the top of the file."""

    def without(self, text: str, names: Sequence[str]) -> str: ...

    def lacks(self) -> str | None:
        """The package without which the file has no effect."""

    def obstacle(self) -> str | None:
        """Why nothing can be locked on this node."""


class Tool(Protocol):
    NAME: str
    REPOSITORIES: str
    KEYS: str

    def refresh(self, apart: Apart | None) -> str | None:
        """Returns why a repository could not be read, if so."""

    def search(self, patterns: Sequence[str], apart: Apart | None) -> list[Offer]: ...

    def solve(self, job: Job) -> Change: ...

    def install(self, job: Job) -> None: ...

    def download(self, job: Job, folder: str) -> None: ...

    def checks(self, signed_packages: bool) -> dict[str, bool]:
        """The settings for the signatures of a repository."""

    def proxy(self, url: str) -> str:
        """The tool's own setting: a URL, DIRECT or nothing."""
