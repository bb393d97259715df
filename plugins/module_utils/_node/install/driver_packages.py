"""Find the exact driver packages in the repository, and install them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..host import files, versions
from ..host.errors import NodeError
from . import apt, dkms, platforms
from .pinning import Stack
from .repository import Repository
from .selection import Choice, branch_of

STACK = Stack("driver", platforms.DRIVER_STACK)


@dataclass(frozen=True)
class Source:
    platform: platforms.Platform
    repository: Repository | None
    """None where the node's own sources must do."""
    packages: list[str]
    """The user's names in place of NVIDIA's metapackage."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        if self.repository is None:
            apt.update()
        with self.repository.on_trial() if self.repository else contextlib.nullcontext():
            yield

    def names(self, flavour: str, branch: int) -> list[str]:
        own = [name.replace("{branch}", str(branch)) for name in self.packages]
        return own or [self.platform.driver_package(flavour, branch)]


def install(source: Source, choice: Choice) -> None:
    with source.opened():
        version, packages = _resolve(source, choice)
        headers = dkms.header_packages()
    STACK.record(version=version, flavour=choice.flavour, packages=[name.partition("=")[0] for name in packages])
    files.write(STACK.preferences_path, STACK.preferences(version).encode(), 0o644)
    try:
        apt.install([*headers, *packages])
    except NodeError as error:
        raise NodeError(f"{error}\n{dkms.build_errors(version) if 'dkms' in str(error) else ''}".strip()) from error
    built = dkms.ensure_built(version)
    if built.flavour != choice.flavour:
        raise NodeError(
            f"{', '.join(packages)} gave the {built.flavour} modules, not the {choice.flavour} ones. "
            "Remove them, and name the right packages in nvidia_driver_packages."
        )


def rebuild(version: str) -> None:
    """For a DKMS driver that has no module for the running kernel."""
    apt.update()
    apt.install(dkms.header_packages())
    dkms.ensure_built(version)


def install_fabric_manager(source: Source, version: str) -> None:
    """From where the driver came, if that offers it: one vendor's packages must not be mixed with another's."""
    apt.update()
    package = _fabric_manager(version)
    if package is None:
        with source.opened():
            package = _fabric_manager(version)
            if package is None:
                raise NodeError(
                    f"This node has NVSwitches, so CUDA needs a fabric manager of exactly version {version}, "
                    "and no repository offers one. Install it by other means, or choose another driver version."
                )
    apt.install([package])


def _fabric_manager(version: str) -> str | None:
    names = (name.format(branch=branch_of(version)) for name in platforms.FABRIC_MANAGER_PACKAGES)
    return next(
        (f"{name}={each}" for name in names for each in apt.available(name) if apt.upstream(each) == version), None
    )


def _resolve(source: Source, choice: Choice) -> tuple[str, list[str]]:
    seen: set[str] = set()
    for branch in choice.branches:
        first, *others = source.names(choice.flavour, branch)
        for offered in apt.available(first):
            version = apt.upstream(offered)
            seen.add(version)
            if version.startswith(f"{branch}.") and choice.version in (None, version):
                return version, [f"{first}={offered}", *others]
    offers = ", ".join(sorted(seen, key=versions.key)[-12:]) or "no version"
    raise NodeError(
        f"No repository offers the {choice} for {source.platform.name} {source.platform.release}. {first} is on offer "
        f"in: {offers}. Set nvidia_driver_branch, nvidia_driver_package_version or nvidia_driver_packages."
    )
