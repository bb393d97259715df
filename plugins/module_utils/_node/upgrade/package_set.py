"""Download one driver's packages, so that the node can change to them, or back, with no network."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from ..._core import files
from ..._core.errors import Failed, GpuError, Refused
from ..driver import nvlink
from ..driver import packages as driver_packages
from ..driver.packages import STACK, Resolved, Source
from ..driver.request import Wanted
from ..driver.selection import Choice, branch_of
from ..gpu import roots
from ..host import record_types, records, systemd
from ..kernel import dkms
from ..packages import managers, recipes
from ..packages.base import Offers, Package, exactly, is_any, is_driver_version, name_of
from ..packages.recipes import Recipe
from . import journal

T = TypeVar("T")
RETRY_PAUSES = (1, 5)
# Packages unpack to about three times their size, and DKMS needs room to build.
UNPACKED, BUILD_BYTES = 3, 200 * 1024**2
MODULE_PACKAGES = ("*dkms*", "*kmod*", "*kmp*")


@dataclass(frozen=True)
class PackageSet:
    version: str
    flavour: str | None
    paths: list[str]
    packages: dict[str, str]
    """These are the driver's own among them, with their versions."""
    outgoing: list[str]
    named: list[str]
    held: list[str]
    record: record_types.Software

    def is_cached(self) -> bool:
        return all(map(os.path.exists, self.paths))

    def is_installed(self) -> bool:
        found = managers.native().installed()
        whole = {name: each.version for name, each in found.items() if each.configured}
        return self.packages.items() <= whole.items() and not set(self.outgoing) & set(found)

    def install(self) -> None:
        try:
            managers.switcher().switch(self.paths, self.outgoing, self.named)
        except GpuError as error:
            log = dkms.build_errors(self.version) if "dkms" in str(error) else ""
            raise Failed(f"{error}\n{log}".strip()) from error

    def settle(self, pin: bool) -> None:
        """Record and pin the driver, and give other people's holds back."""
        manager, ours = managers.native(), _record().get("held", [])
        records.DRIVER.save({**self.record, "held": ours})
        manager.select_stream(self.record.get("stream"))
        found = manager.installed()
        manager.hold([name for name in self.held if name in found and not found[name].held])
        driver_packages.plan_pin(self.version, pin).apply()


def keeps_names(wanted: Wanted) -> bool:
    """Return whether the driver is adopted, and so keeps its packages' names. Two vendors' must not be mixed."""
    return wanted.source == "auto" and not wanted.packages and "packages" not in _record()


def source_for(wanted: Wanted, version: str, kernel: str) -> Source:
    """Return the source of packages. `version` is the one that the node had before any unfinished upgrade."""
    source = wanted.packages_from(kernel)
    if not keeps_names(wanted):
        return source
    if not _members([version]):
        version = roots.DriverRoot().library_version or version
    names = sorted(each.name for each in _members([version]))
    if not names:
        raise Refused(
            "This driver was adopted, and none of its packages is left to tell their names. "
            "Set nvidia_driver_source to where it came from, or nvidia_driver_packages."
        )
    first = next((name for name in names if is_any(name, MODULE_PACKAGES) and "no-dkms" not in name), None)
    templates = _templates(first or names[0], version)
    own = tuple(Recipe((name,), (name,), precompiled=not (first and "dkms" in first)) for name in templates)
    return replace(source, repository=None, recipes=own, own_names=True, epel_package=None)


def fetch_new(
    source: Source, choice: Choice, had: Collection[str], flavour: str | None, own: bool, name: str = "new"
) -> PackageSet:
    """Download a driver. The node may have packages of the versions `had`. `own` is false where it keeps its names."""
    manager, folder = managers.native(), f"{journal.CACHE}/{name}"

    def attempt() -> tuple[Resolved, set[str], set[str]]:
        _empty(folder)
        driver_packages.add_sources(source)
        found = driver_packages.resolve(source, choice, manager.available, solving=True)
        daemons, superseded = _daemons(source, found.version, manager.available)
        members = [each for each in _members(had) if each.name not in superseded]
        carried = _carried(members, found, flavour not in (None, choice.flavour), manager.available)
        specs = [*driver_packages.build_needs(source, found), *found.specs, *daemons, *carried]
        return found, superseded, managers.switcher().fetch(list(dict.fromkeys(specs)), found.version, folder)

    found, superseded, removed = _retried(attempt)
    installed, (paths, coming) = manager.installed(), _contents(folder)
    others = sorted(name for name in removed if not _is_part(installed[name]))
    if others:
        raise Refused(f"Changing to the {choice} would also remove {', '.join(others)}, which are not the driver's.")
    _require_room(paths)
    left = {*superseded, *(each.name for each in _members(set(had) - {found.version}))} - {each.name for each in coming}
    record = _record()
    if own:
        adopted = record.get("adopted", False) if "packages" in record else True
        record = cast(record_types.Software, {**record, **driver_packages.described(source, choice, found)})
        record["adopted"] = adopted
    parts = {each.name: each.version for each in coming if _is_part(each)}
    held = [name for name in parts if name in installed and installed[name].held and name not in record.get("held", [])]
    outgoing = sorted(removed | left)
    _require_successors({*outgoing, *parts} & set(installed), paths, found.version)
    return PackageSet(found.version, choice.flavour, paths, parts, outgoing, found.names, held, record)


def fetch_old(new: PackageSet, version: str, flavour: str | None) -> PackageSet:
    """Download what `new` displaces of the driver. Other packages that came with it stay."""
    installed, folder = managers.native().installed(), f"{journal.CACHE}/old"
    going = [installed[name] for name in sorted({*new.packages, *new.outgoing}) if name in installed]

    def attempt() -> None:
        _empty(folder)
        managers.switcher().fetch_installed(going, folder)

    _retried(attempt)
    record, packages = _record(), {each.name: each.version for each in going}
    held = [each.name for each in going if each.held and each.name not in record.get("held", [])]
    outgoing, named = sorted(set(new.packages) - set(installed)), record.get("packages", sorted(packages))
    return PackageSet(version, flavour, _contents(folder)[0], packages, outgoing, named, held, record)


def _record() -> record_types.Software:
    return records.DRIVER.load() or {}


def _members(versions: Collection[str]) -> list[Package]:
    installed = managers.native().installed()
    return [each for version in versions for each in STACK.members(installed, version)]


def _is_part(package: Package) -> bool:
    versioned = STACK.matches(package.name) and is_driver_version(package.version)
    return versioned or driver_packages.is_unversioned_part(package)


def _templates(name: str, version: str) -> list[str]:
    """Return what a package may be called in another branch."""
    name = re.sub(r"G0[67]", "{generation}", name)
    branch = rf"-{branch_of(version)}(?![\d.])"
    return list(dict.fromkeys([re.sub(branch, "-{branch}", name), re.sub(branch, "{suffix}", name)]))


def _carried(members: list[Package], found: Resolved, other_flavour: bool, offered: Offers) -> Iterator[str]:
    """Yield the parts of the driver that nothing depends on, such as NSCQ, which move with it."""
    for member in members:
        if other_flavour and is_any(member.name, recipes.OF_ONE_FLAVOUR):
            continue
        had = member.version.rpartition(":")[2].partition("-")[0]
        templates = _templates(member.name.replace(had, found.version), had)
        names = [recipes.expand(name, branch_of(found.version), "") for name in templates]
        spec = next(filter(None, (exactly(name, found.version, offered) for name in names)), None)
        if spec and name_of(spec) not in found.names:
            yield spec


def _daemons(source: Source, version: str, offered: Offers) -> tuple[list[str], set[str]]:
    """Return the specs of the node's fabric manager and IMEX for another driver, and their packages that must go."""
    installed = managers.native().installed()
    specs: list[str] = []
    going: set[str] = set()
    for daemon in (source.fabric_manager, nvlink.IMEX):
        programs = daemon.programs(installed)
        successors = daemon.specs(version, offered) if programs else []
        if programs and not successors and daemon is source.fabric_manager and source.has_switches:
            raise nvlink.no_fabric_manager(version)
        if programs and not successors and daemon is nvlink.IMEX:
            raise Refused(
                f"No repository offers IMEX for driver {version}, so NVLink between nodes would be lost. "
                f"Choose another version, or remove {programs[0].name} if the node can do without it."
            )
        specs += successors
        # While the standalone daemon stays, so does a transitional package that leads to it.
        staying = {name for name in map(name_of, successors) if is_any(name, recipes.STANDALONE_PARTS)}
        if not any(each.name in staying for each in programs):
            going.update(each.name for each in programs)
    return specs, going - set(map(name_of, specs))


def _require_successors(going: Collection[str], paths: list[str], version: str) -> None:
    """Refuse to remove a running daemon, as happens when a branch renames its package in a way that is not known."""
    units = _units(managers.switcher().installed_files(sorted(going)))
    states = systemd.show(sorted(units), "ActiveState") if units else {}
    lost = {unit for unit, found in states.items() if found["ActiveState"] in ("active", "activating")}
    for path in sorted(paths, key=os.path.getsize):
        if lost:
            lost -= _units(managers.switcher().files_in(path))
    if lost:
        unit = min(lost)
        raise Refused(
            f"{unit} is running, and no package of driver {version} that is on offer would bring it again. "
            f"Choose another version, or run `systemctl disable --now {unit}` if the node can do without it."
        )


def _units(paths: list[str]) -> set[str]:
    return {found[1] for path in paths if (found := re.search(r"/systemd/system/([^/@]+\.service)$", path))}


def _retried(attempt: Callable[[], T]) -> T:
    for pause in RETRY_PAUSES:
        try:
            return attempt()
        except GpuError:
            time.sleep(pause)
    return attempt()


def _empty(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    files.make_dirs(folder)


def _contents(folder: str) -> tuple[list[str], list[Package]]:
    names = (os.path.join(parent, name) for parent, _folders, found in os.walk(folder) for name in found)
    paths = sorted(name for name in names if name.endswith(f".{managers.backend().file_format.suffix}"))
    # The journal that names them must not outlast them in a power loss.
    for path in paths:
        with open(path, "rb") as stream:
            os.fsync(stream.fileno())
    return paths, list(map(managers.switcher().describe, paths))


def _require_room(paths: list[str]) -> None:
    needed = UNPACKED * sum(map(os.path.getsize, paths)) + BUILD_BYTES
    for folder in ("/usr", "/var/lib"):
        free = shutil.disk_usage(folder).free
        if free < needed:
            raise Refused(f"{folder} has {free // 1024**2} MiB free, and the change needs {needed // 1024**2} MiB.")
