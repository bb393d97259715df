"""Define the interface of a package manager. A `Backend` implements it, and `managers.BACKENDS` lists them all."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from ..._core.finding import Finding
from ..._core.plan import Plan
from .base import Change, Note, Offers, Package, note_added
from .repository import Repository


class Manager(Protocol):
    """This installs, holds and removes packages. A subclass may inherit the last methods, which not every one needs."""

    FINISH_COMMAND: str = ""
    """With this command a user finishes the packages that `half_installed` returns."""

    def installed(self) -> dict[str, Package]:
        """Return every package that is on the node, whole or in part. This is quick, and needs no network."""

    def driver_parts(self, version: str | None) -> list[str]:
        """Return the names of the installed packages of the driver of this version."""

    def available(self, name: str) -> list[str]:
        """Return the versions on offer, newest first, whatever is held and whichever module stream is enabled."""

    def update(self) -> None:
        """Read the sources anew. Somebody else's broken source is no error: what it lacks shows at a look-up."""

    def fresh(self) -> AbstractContextManager[Offers]:
        """Yield what the node's sources offer today, with no change to the node."""

    def rehearse(self, choose: Callable[[Offers], Sequence[str]]) -> Change:
        """Return what it would do to install the specs that are chosen from today's offers, and change nothing."""

    def build_needs(self, offers: Offers, release: str) -> list[str]:
        """Return the specs that are lacking to build a module for a kernel. Refuse if its headers are not on offer."""

    def extra_modules(self, offers: Offers, release: str) -> list[str]:
        """Return the specs of the packages with further modules for a kernel, if they are on offer and lacking."""

    def provide_dkms(self, epel_package: str | None) -> None:
        """Add what makes DKMS installable, where the distribution has it in a separate repository."""

    def select_stream(self, stream: str | None) -> None:
        """Make this the driver's module stream, where there are streams. None gives the node its own choice back."""

    def can_install(self, specs: Sequence[str]) -> bool:
        """Return whether the dependencies of these specs can be met. The first has the driver's version."""

    def install(
        self, specs: Sequence[str], *, replace: bool = False, driver: str | None = None, note: Note = note_added
    ) -> None:
        """Install without removing anything, and record the additions with `note`.

        `replace` reinstalls or downgrades them, held or not. Every part of a driver that comes along is of version
        `driver`.
        """

    def dependents(self, names: Sequence[str]) -> list[str]:
        """Return the other packages that removing these would break, remove or install."""

    def remove(self, names: Sequence[str]) -> None:
        """Remove these, held or not."""

    def mark_automatic(self, names: Sequence[str]) -> None:
        """Count these as dependencies from now on."""

    def unneeded(self, among: Collection[str] | None = None) -> list[str]:
        """Return the packages that came as dependencies, or those `among` these, that nothing needs any more."""

    def plan_tidy(self) -> Plan:
        """Plan to withdraw what was added for holds and for DKMS, as far as they are gone."""

    def why_no_holds(self, adopted: bool) -> str | None:
        """Return why nothing can be held on this node, or None if packages can be."""

    def how_pinned(self, name: str) -> str:
        """Return the words that end "pin the packages", for the set of packages of this name."""

    def hold(self, names: Sequence[str]) -> None:
        """Keep these packages at their installed versions."""

    def unhold(self, names: Sequence[str]) -> None:
        """Let these packages change again."""

    def is_busy(self) -> bool:
        """Return whether a package manager is at work."""

    def plan_prefer(self, name: str, patterns: Sequence[str], version: str | None) -> Plan:
        """Plan a named preference by which later installs of these packages get this version. None removes it."""
        return Plan()

    def has_preference(self, name: str) -> bool:
        return False

    def half_installed(self) -> list[str]:
        """Return the packages whose interrupted install the next change would finish first, whoever began it."""
        return []

    def plan_finish(self) -> Plan:
        """Plan what is left of an install of ours that was cut off after all that it asked for was in place."""
        return Plan()

    def removed(self) -> dict[str, Package]:
        """Return the packages of which only the settings are left."""
        return {}

    def plan_purge(self, names: Collection[str], *, spare_edits: bool = True) -> Plan:
        """Plan to delete the settings of those that were removed. `spare_edits` skips a package with an edited one."""
        return Plan()


class Sources(Protocol):
    """This adds and removes our entries among the node's repositories."""

    def listed_by_others(self, repository: Repository) -> bool:
        """Return whether an entry that is not ours lists this repository."""

    def entry(self, name: str) -> tuple[str | None, str | None]:
        """Return the URL in our entry of this name and the fingerprint of its key, where they are known."""

    def key_path(self, name: str) -> str:
        """Return the path of our copy of that key."""

    def preview(self, repository: Repository) -> AbstractContextManager[Offers]:
        """Yield what the repository offers, with its key checked, and with no change to the node."""

    def add(self, repository: Repository) -> None:
        """List the repository, unless somebody else has."""

    def plan_remove(self, name: str) -> Plan:
        """Plan to remove our entry of this name."""

    def plan_yield(self, name: str) -> Plan:
        """Plan to withdraw our entry if somebody else has listed the same repository since, and that does harm."""
        return Plan()


class Switcher(Protocol):
    """This changes one driver's packages for another's, from files that were downloaded beforehand."""

    def fetch(self, specs: Sequence[str], driver: str, folder: str) -> set[str]:
        """Download, with signatures checked, all that installing these would bring, as if nothing were held.

        Every part of the driver is of version `driver`. Return the installed packages that would have to go.
        """

    def fetch_installed(self, packages: Sequence[Package], folder: str) -> None:
        """Download the files of these very versions."""

    def describe(self, path: str) -> Package:
        """Return the package that this file holds."""

    def installed_files(self, names: Sequence[str]) -> list[str]:
        """Return the paths that these installed packages own."""

    def files_in(self, path: str) -> list[str]:
        """Return the paths that a package file would install."""

    def switch(self, paths: Sequence[str], outgoing: Collection[str], named: Collection[str]) -> None:
        """Install these files and remove `outgoing`, with no network, also after a switch that was cut off.

        Nothing else is removed. A new package that is not `named` counts as a dependency.
        """


@dataclass(frozen=True)
class FileFormat:
    suffix: str
    magic: bytes
    """Every such file begins with these bytes."""
    query: tuple[str, ...]
    """Given the start of a file, this command prints the package's name, architecture and version."""


@dataclass(frozen=True)
class Backend:
    program: str
    systems: tuple[str, ...]
    """It is the package manager of a system whose os-release has one of these as its ID or in its ID_LIKE."""
    file_format: FileFormat
    manager: Manager
    sources: Sources
    switcher: Switcher
    has_dkms: bool = False
    """This is true where the system's main repository has DKMS."""
    has_preferences: bool = False
    diagnose: Callable[[str], Iterable[Finding]] = lambda _severity: ()
    """This returns the doctor's findings about NVIDIA's repositories, each with the given severity."""
