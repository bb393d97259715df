"""Installing, holding and removing packages with dnf or zypper."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...._core import errors
from ...._core.errors import GpuError
from ...._core.plan import Plan
from ...host import state
from .. import recipes
from ..base import ADDED, Offers, Package, exactly, is_any, is_driver_version, name_of, note_added, upstream
from . import dkms_sources, dnf, dnf_streams, headers, holds, rpm
from . import record as rpm_record
from .catalogue import Catalogue
from .record import UNFINISHED
from .tool import Apart, Change, Job, Locks, Tool


class Manager:
    def __init__(self, tool: Tool, locks: Locks) -> None:
        self.tool, self.locks = tool, locks
        self.catalogue = Catalogue(tool)

    def installed(self) -> dict[str, Package]:
        """rpm knows no half-installed package. Ours are in a record, and others show as two versions of one part."""
        found, held, unfinished = rpm.instances(), holds.held(self.locks), rpm_record.get(UNFINISHED)
        newest = {each.name: each for each in found}
        unfinished.update(each.name for each in found if _clashes(each, newest[each.name]))
        return {
            name: replace(each, held=name in held, configured=name not in unfinished) for name, each in newest.items()
        }

    def available(self, name: str) -> list[str]:
        return self.catalogue(name)

    def update(self) -> None:
        self.catalogue = self._refreshed(None)

    @contextlib.contextmanager
    def fresh(self) -> Iterator[Offers]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._refreshed(Apart(folder))

    def _refreshed(self, apart: Apart | None) -> Catalogue:
        trouble = self.tool.refresh(apart)
        if trouble:
            errors.suspect(f"{self.tool.NAME} could not read every repository:\n{trouble}")
        return Catalogue(self.tool, apart)

    def build_needs(self, offers: Offers, release: str) -> list[str]:
        return headers.needs(offers, release, rpm.instances(), rpm.is_suse())

    def extra_modules(self, offers: Offers, release: str) -> list[str]:
        return headers.extra_modules(offers, release, rpm.instances(), rpm.is_suse())

    def provide_dkms(self, epel_package: str | None) -> None:
        if "dkms" not in self.installed() and not self.available("dkms"):
            dkms_sources.add(self.tool, epel_package, self.available)
            self.update()
            if not self.available("dkms"):
                raise GpuError(dkms_sources.lacking())

    def select_stream(self, stream: str | None) -> None:
        if self.tool is dnf:
            dnf_streams.select(stream)

    def can_install(self, specs: Sequence[str]) -> bool:
        """Not if they bring a kernel: precompiled modules do that when they fit none of the node's."""
        job = Job(specs, unlocked=True, erasing=True, unfiltered=self.catalogue.with_drivers())
        try:
            coming = self.tool.solve(job).coming
        except GpuError:
            return False
        return not any(is_any(each.name, recipes.KERNEL_IMAGES) for each in coming)

    def solve(self, job: Job, driver: str | None) -> tuple[Job, Change]:
        """Some parts of a driver depend on others in any version, so those are named too."""
        job = replace(job, unfiltered=self.catalogue.with_drivers()) if driver else job
        while True:
            change = self.tool.solve(job)
            parts = (each for each in change.coming if rpm.is_part(each.name) and is_driver_version(each.version))
            astray = [each.name for each in parts if driver not in (None, upstream(each.version))]
            more = [spec for spec in (self._exactly(name, driver) for name in astray) if spec and spec not in job.specs]
            if not more:
                return job, change
            bare = set(map(name_of, more))
            job = replace(job, specs=[*(spec for spec in job.specs if spec not in bare), *more])

    def _exactly(self, name: str, driver: str | None) -> str | None:
        return exactly(name, driver, self.available) if driver else None

    def install(self, specs: Sequence[str], *, replace: bool = False, driver: str | None = None) -> None:
        """A file needs no signature, because its checksum was checked."""
        exact = {spec: rpm.spec(rpm.describe(spec)) if os.path.isabs(spec) else spec for spec in specs}
        job, change = self.solve(Job(specs, unlocked=replace, trusted=any(map(os.path.isabs, specs))), driver)
        if change.going:
            raise GpuError(
                f"Installing {', '.join(exact.values())} would remove {', '.join(sorted(change.going))}. "
                "Remove that yourself, and run again."
            )
        before, found = self.installed(), rpm.instances()
        note_added({each.name for each in change.coming} - set(before), list(exact.values()))
        names, there = set(map(name_of, exact.values())), set(map(rpm.spec, found))
        unfinished = (each for each in found if not before[each.name].configured)
        asked = (each for each in unfinished if upstream(each.version) == driver or rpm.spec(each) in exact.values())
        broken = list({each.name: each for each in asked}.values())
        again = {spec: full for spec, full in exact.items() if replace and full in there}
        again.update({rpm.spec(each): rpm.spec(each) for each in broken if rpm.spec(each) not in again.values()})
        touched = {*(each.name for each in change.coming), *map(name_of, again.values())}
        with self.transaction(touched), self._streams(driver):
            self.make_way([*broken, *(each for each in change.coming if each.name in names)])
            if change.coming:
                self.tool.install(job)
            if again:
                self.tool.install(Job(list(again), True, again=True, trusted=job.trusted, unfiltered=job.unfiltered))

    def _streams(self, driver: str | None) -> contextlib.AbstractContextManager[None]:
        return dnf_streams.changing() if driver and self.tool is dnf else contextlib.nullcontext()

    def make_way(self, wanted: Collection[Package]) -> None:
        """Erase the other versions that would stay beside these: of precompiled modules, and after a cut-off update."""
        found, by_name = rpm.instances(), {each.name: each for each in wanted}
        others = [each for each in found if each.name in by_name and _clashes(each, by_name[each.name])]
        staying = [each for each in others if by_name[each.name] in found or _is_prebuilt(each.name)]
        rpm.erase(list(map(rpm.spec, staying)), needed_too=True)

    @contextlib.contextmanager
    def transaction(self, names: Collection[str]) -> Iterator[None]:
        """These are unfinished until it has ended well. A lock follows its package to the new version."""
        earlier, before = rpm_record.get(UNFINISHED), rpm.instances()
        rpm_record.add(UNFINISHED, *filter(rpm.is_part, names))
        try:
            yield
        except GpuError as error:
            if rpm.instances() == before and not isinstance(error, errors.HungError):
                rpm_record.put(UNFINISHED, earlier)
            raise
        finally:
            holds.hold(self.locks, holds.held(self.locks) & set(names))
        rpm_record.put(UNFINISHED, (earlier & {each.name for each in rpm.instances()}) - set(names))

    def dependents(self, names: Sequence[str]) -> list[str]:
        return sorted({name for _need, name in rpm.needs(names)})

    def remove(self, names: Sequence[str]) -> None:
        """rpm removes exactly these, and needs no repository for it."""
        self.unhold(names)
        present = {each.name for each in rpm.instances()}
        rpm.erase(present.intersection(names))
        rpm_record.put(UNFINISHED, (rpm_record.get(UNFINISHED) & present) - set(names))

    def loosen(self, names: Sequence[str]) -> None:
        """`unneeded` goes by our own record."""

    def unneeded(self) -> list[str]:
        record, present = state.load(ADDED), self.installed()
        names = {name for name in record.get("packages", []) if name in present and not present[name].held}
        names -= {*record.get("named", []), *filter(_is_kernel, names)}
        if holds.in_use(self.locks):
            names.discard(recipes.VERSIONLOCK)
        while names:
            needed = rpm.providers({name for need, _by in rpm.needs(names) for name in rpm.capabilities(need)})
            if "dkms" in present and "dkms" not in names:
                needed.update(name for name in names if name.startswith(recipes.WITH_DKMS))
            if not needed & names:
                break
            names -= needed
        return sorted(names)

    def plan_tidy(self) -> Plan:
        result, present = Plan(), self.installed()
        if "dkms" not in present:
            result.extend(dkms_sources.plan_undo(present))
        plugin = recipes.VERSIONLOCK
        ours = plugin in present and plugin in state.load(ADDED).get("packages", [])
        if ours and not holds.in_use(self.locks) and not self.dependents([plugin]):
            result.add(f"remove {plugin}", lambda: self.remove([plugin]))
        return result

    def why_no_holds(self, adopted: bool) -> str | None:
        """Adopting a driver or toolkit installs nothing, and so needs no repository."""
        plugin = self.locks.lacks() if adopted else None
        return self.locks.obstacle() or (plugin and f"the node lacks {plugin}")

    def hold(self, names: Sequence[str]) -> None:
        plugin = self.locks.lacks() if names else None
        if plugin:
            self.update()
            if not self.available(plugin):
                raise GpuError(
                    f"No repository offers {plugin}, without which an update can part the driver's libraries from its "
                    "module. Install it, or set nvidia_driver_pin and nvidia_toolkit_pin to false."
                )
            note_added({each.name for each in self.tool.solve(Job([plugin])).coming} - set(self.installed()), [])
            self.tool.install(Job([plugin]))
        holds.hold(self.locks, names)

    def unhold(self, names: Sequence[str]) -> None:
        holds.unhold(self.locks, names)

    def is_busy(self) -> bool:
        return rpm.is_busy()


def _is_prebuilt(name: str) -> bool:
    return ("-kmp-" in name or name.startswith("kmod-")) and "dkms" not in name


def _clashes(one: Package, other: Package) -> bool:
    """The modules of one driver may be there for several kernels."""
    view = upstream if _is_prebuilt(one.name) else str
    return view(one.version) != view(other.version) and rpm.is_part(one.name) and not one.name.startswith("kernel")


def _is_kernel(name: str) -> bool:
    """The node may be running one that came with its headers."""
    return name.startswith("kernel") and not is_any(name, recipes.KERNEL_BUILD_PARTS)
