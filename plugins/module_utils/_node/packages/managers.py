"""The node's package manager. apt's modules implement these protocols, and classes do for dnf and zypper."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from ..._core import commands
from ..._core.plan import Plan
from .apt import apt
from .apt import sources as apt_sources
from .apt import switch as apt_switch
from .base import Offers, Package
from .repository import Repository
from .rpm import dnf, dnf_locks, rpm, zypper, zypper_locks
from .rpm import manager as rpm_manager
from .rpm import sources as rpm_sources
from .rpm import switch as rpm_switch


class Manager(Protocol):
    def installed(self) -> dict[str, Package]:
        """Every package that is on the node, whole or in part. Quick, and needs no network."""

    def available(self, name: str) -> list[str]:
        """The versions on offer, newest first, whatever is held and whichever module stream is enabled."""

    def update(self) -> None:
        """Read the sources anew. Somebody else's broken source is no error."""

    def fresh(self) -> AbstractContextManager[Offers]:
        """What the node's sources offer today, with no change to the node."""

    def build_needs(self, offers: Offers, release: str) -> list[str]:
        """The specs that are lacking to build a module for a kernel. Refuses if its headers are not on offer."""

    def extra_modules(self, offers: Offers, release: str) -> list[str]:
        """The specs of the packages with further modules for a kernel, as far as they are on offer and lacking."""

    def provide_dkms(self, epel_package: str | None) -> None:
        """Add what makes DKMS installable, where the distribution has it in a repository apart."""

    def select_stream(self, stream: str | None) -> None:
        """Make this the driver's module stream, where there are streams. None gives the node its own choice back."""

    def can_install(self, specs: Sequence[str]) -> bool:
        """Whether their dependencies can be met."""

    def install(self, specs: Sequence[str], *, replace: bool = False, driver: str | None = None) -> None:
        """Install without removing anything, and note the additions.

        `replace` reinstalls or downgrades them, held or not. Every part of a driver that comes along is of version
        `driver`.
        """

    def dependents(self, names: Sequence[str]) -> list[str]:
        """The other packages that removing these would break, remove or install."""

    def remove(self, names: Sequence[str]) -> None:
        """Remove these, held or not."""

    def loosen(self, names: Sequence[str]) -> None:
        """Count these as dependencies from now on."""

    def unneeded(self) -> list[str]:
        """The packages that came as dependencies, and that nothing needs any more."""

    def plan_tidy(self) -> Plan:
        """Withdraw what was added for holds and for DKMS, as far as they are gone."""

    def why_no_holds(self, adopted: bool) -> str | None: ...

    def hold(self, names: Sequence[str]) -> None: ...

    def unhold(self, names: Sequence[str]) -> None: ...

    def is_busy(self) -> bool:
        """Whether a package manager is at work."""


class Sources(Protocol):
    def listed_by_others(self, repository: Repository) -> bool: ...

    def entry(self, name: str) -> tuple[str | None, str | None]:
        """Return the URL in our entry of this name and the fingerprint of its key, where they are known."""

    def key_path(self, name: str) -> str:
        """Return the path of our copy of that key."""

    def preview(self, repository: Repository) -> AbstractContextManager[Offers]:
        """What the repository offers, with its key checked, and with no change to the node."""

    def add(self, repository: Repository) -> None:
        """Unless it is listed by others."""

    def plan_yield(self, name: str) -> Plan:
        """Withdraw our entry if somebody else has listed the same repository since."""

    def plan_remove(self, name: str) -> Plan: ...


class Switcher(Protocol):
    def fetch(self, specs: Sequence[str], driver: str, folder: str) -> set[str]:
        """Download, with signatures checked, all that installing these would bring, as if nothing were held.

        Every part of the driver is of version `driver`. Returns the installed packages that would have to go.
        """

    def fetch_installed(self, packages: Sequence[Package], folder: str) -> None:
        """Download the files of these very versions."""

    def describe(self, path: str) -> Package: ...

    def installed_files(self, names: Sequence[str]) -> list[str]:
        """The paths that these installed packages own."""

    def files_in(self, path: str) -> list[str]:
        """The paths that a package file would install."""

    def switch(self, paths: Sequence[str], outgoing: Collection[str], named: Collection[str]) -> None:
        """Install these files and remove `outgoing`, with no network, also after a switch that was cut off.

        Nothing else is removed. A new package that is not `named` counts as a dependency.
        """


@functools.cache
def _for_rpm(suse: bool) -> rpm_manager.Manager:
    """One for a process, since it keeps the answers that it got."""
    return rpm_manager.Manager(zypper, zypper_locks) if suse else rpm_manager.Manager(dnf, dnf_locks)


def exists() -> bool:
    """Return whether the node has a package manager that can be driven."""
    return any(map(commands.which, ("dnf", "zypper") if rpm.is_native() else ("apt-get",)))


def native() -> Manager:
    return _for_rpm(rpm.is_suse()) if rpm.is_native() else apt


def sources() -> Sources:
    return rpm_sources.Sources(_for_rpm(rpm.is_suse()).tool) if rpm.is_native() else apt_sources


def switcher() -> Switcher:
    return rpm_switch.Switcher(_for_rpm(rpm.is_suse())) if rpm.is_native() else apt_switch
