"""Which drivers a node could change to, and getting the new one and the way back onto it."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace
from typing import Any, Union

from ..gpu import kernel, pci, roots
from ..host import state, versions
from ..host.errors import NodeError
from ..install import driver_packages, guards, next_kernel, offers, platforms, present, recipes, runfile
from ..install.selection import Choice, Wish, branch_of
from . import file_set, package_set
from .file_set import FileSet
from .journal import Journal
from .package_set import PackageSet
from .request import ROLLBACK, Request

Set = Union[PackageSet, FileSet]
PACKAGES, FILE, FIXED = "packages", "file", "fixed"
WITHOUT_ROLLBACK = "To go on with no way back, set nvidia_upgrade_require_rollback to false."


def load(values: dict[str, Any] | None) -> Set | None:
    return None if values is None else FileSet(**values) if "checksum" in values else PackageSet(**values)


@dataclass(frozen=True)
class Driver:
    """The driver that the node has, or had when an unfinished upgrade began."""

    request: Request
    kind: present.Kind
    version: str
    flavour: str | None
    packaged: bool

    @classmethod
    def find(cls, request: Request, begun: Journal | None) -> Driver | None:
        """None where every GPU is passed through."""
        if all(gpu.passed_through for gpu in pci.gpus()):
            return None
        found, module = present.find(), kernel.on_disk() or kernel.loaded()
        version = begun.version if begun else roots.DriverRoot().library_version
        if version is None:
            raise NodeError("The node has no complete driver to upgrade. Run the site playbook, which installs one.")
        flavour = begun.flavour if begun else module.flavour if module else None
        new = load(begun.new) if begun else None
        if isinstance(new, FileSet):
            return cls(request, present.kind_of(new.kind), version, flavour, False)
        kind = found.kind if found else present.DATA_CENTER
        return cls(request, kind, version, flavour, bool(new or present.packages(version)))

    @property
    def way(self) -> str:
        has_file, source = self.kind.record in self.request.files, self.request.wanted.source
        if self.kind != present.DATA_CENTER:
            return FILE if has_file else FIXED
        if has_file if self.packaged else source in (recipes.NVIDIA, recipes.DISTRIBUTION):
            raise NodeError(
                f"The driver came from {'packages' if self.packaged else 'a runfile'}, and an upgrade keeps to that. "
                "To change between the two, run the uninstall playbook and then site."
            )
        return FILE if has_file else PACKAGES if self.packaged and source != recipes.INSTALLED else FIXED

    @property
    def wish(self) -> Wish:
        """What is unset stays as it is."""
        asked = self.request.wanted.wish if self.kind == present.DATA_CENTER else Wish()
        return Wish(asked.flavour or self.flavour, asked.branch, asked.version)

    @property
    def changes_flavour(self) -> bool:
        return self.flavour not in (None, self.wish.flavour)

    def system(self, offered: list[str]) -> str:
        """The nodes that have this in common get one version, and one of them goes first."""
        platform, way = platforms.this_node(), self.way
        what = f"branch {branch_of(offered[0])}" if way == PACKAGES else offered[0]
        if way == PACKAGES and self.wish.version:
            what = self.wish.version
        source = self.request.wanted.origin if way == PACKAGES else self.kind.title
        return f"{platform} {platform.machine}, {source} {what}"

    def offered(self) -> list[str]:
        """The versions that meet the settings, newest first."""
        way, unmet = self.way, self.wish.unmet_by(self.version, self.flavour)
        if way == FILE:
            return [self._file_version()]
        if way == FIXED and unmet:
            origin = "installed" if self.packaged else "a runfile"
            raise NodeError(
                f"The play asks for {unmet}, but the driver's source is {origin}. "
                "Set nvidia_driver_source, or nvidia_driver_runfile_src and its checksum."
            )
        if way == FIXED or (self.wish.version and not unmet):
            return [self.version]
        source, choice = self._source(), self._choice(self.wish.version)
        with offers.of_every_source(source.repository) as on_offer:
            found = {each.version for each in driver_packages.candidates(source, choice, on_offer)}
            if unmet and not found:
                driver_packages.resolve(source, choice, on_offer)  # Says what is on offer instead.
        return sorted(found if unmet else {*found, self.version}, key=versions.key, reverse=True)

    def accepts(self, offered: list[str]) -> list[str]:
        """Only a setting makes a node go down."""
        if self.way != PACKAGES or self.wish.version or branch_of(offered[0]) != branch_of(self.version):
            return offered
        return [each for each in offered if versions.key(each) >= versions.key(self.version)]

    def uploads(self) -> dict[str, str]:
        """Where the role has to copy each file that is on the controller."""
        wanted = {self.kind.record: self.request.delivery(self.kind)}
        wanted[ROLLBACK] = self.request.delivery(self.kind, old=True)
        return {name: each.path for name, each in wanted.items() if each and each.src is None and self.way == FILE}

    def fetch(self, target: str, begun: Journal) -> dict[str, Any]:
        """The journal's `new` and `old`. After a switch has begun, the way back is the one that was kept."""
        old, earlier = load(begun.old), load(begun.new)
        if earlier and (earlier.version, earlier.flavour) == (target, self.wish.flavour):
            return {}
        if old and (target, self.wish.flavour) == (old.version, old.flavour):
            return {"new": begun.old}
        if self.way == FILE:
            new: Set = self._fetch_file(target, old=False)
        else:
            had = {self.version, *([earlier.version] if earlier else [])}
            own = not package_set.keeps_names(self.request.wanted)
            new = package_set.fetch_new(self._source(), self._choice(target), had, self.flavour, own)
        if earlier is None:
            old = self._fetch_old(new)
        elif isinstance(old, PackageSet) and isinstance(new, PackageSet):
            old = replace(old, outgoing=sorted({*old.outgoing, *new.packages} - set(old.packages)))
        return {"new": asdict(new), "old": asdict(old) if old else None}

    def _fetch_old(self, new: Set) -> Set | None:
        try:
            if isinstance(new, PackageSet):
                return package_set.fetch_old(new, self.version, self.flavour)
            return self._fetch_file(self.version, old=True)
        except NodeError as error:
            if self.request.require_rollback:
                raise NodeError(
                    f"Driver {self.version} cannot be kept for a rollback. {error} {WITHOUT_ROLLBACK}"
                ) from error
            return None

    def _fetch_file(self, version: str, *, old: bool) -> FileSet:
        wanted = self.request.delivery(self.kind, old=old)
        if wanted is None:
            raise NodeError("Set nvidia_upgrade_rollback_src to its file, and nvidia_upgrade_rollback_checksum.")
        flavour = self.flavour if old else self.wish.flavour
        choosing = self.kind == present.DATA_CENTER
        options = runfile.options(guards.host_gpus(), Wish(flavour), version) if choosing else []
        found = file_set.fetch(wanted, self.kind, flavour, options)
        if found.version != version:
            raise NodeError(f"The file is version {found.version}, not {version}.")
        return found

    def _file_version(self) -> str:
        wanted, record = self.request.delivery(self.kind), state.load(self.kind.record)
        if wanted is None or (record.get("checksum"), record.get("version")) == (wanted.checksum, self.version):
            version = self.version
        else:
            version = file_set.identify(wanted, self.kind).version
        if self.kind == present.DATA_CENTER:
            runfile.options(guards.host_gpus(), self.wish, version)
        changes = version != self.version or self.changes_flavour
        if changes and self.request.require_rollback and self.request.delivery(self.kind, old=True) is None:
            raise NodeError(
                f"A rollback needs the file of the {self.kind.title} {self.version}. Set nvidia_upgrade_rollback_src "
                f"and nvidia_upgrade_rollback_checksum. {WITHOUT_ROLLBACK}"
            )
        return version

    def _source(self) -> driver_packages.Source:
        if self.changes_flavour and package_set.keeps_names(self.request.wanted):
            raise NodeError(
                "This driver was adopted, so the packages of its other flavour are not known. "
                "Set nvidia_driver_source to where it came from, or nvidia_driver_packages."
            )
        coming = next_kernel.release() if self.request.allow_reboot else os.uname().release
        return package_set.source_for(self.request.wanted, self.version, coming)

    def _choice(self, version: str | None) -> Choice:
        branch = branch_of(version) if version else self.wish.branch or branch_of(self.version)
        return self.request.wanted.choose(guards.host_gpus(), Wish(self.wish.flavour, branch, version))
