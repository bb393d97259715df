"""Implement `Manager` for dnf and zypper."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from ...._core import errors
from ...._core.errors import Failed, GpuError, Refused
from ...._core.plan import Plan
from .. import base, interface, recipes
from ..base import (
    Change,
    Note,
    Offers,
    Package,
    exactly,
    is_any,
    is_driver_version,
    is_part,
    name_of,
    note_added,
    upstream,
)
from . import dkms_sources, dnf, headers, holds, record, rpm, zypper
from .tool import Apart, Catalogue, Job, Tool


class Manager(interface.Manager):
    def __init__(self, tool: Tool) -> None:
        self.tool, self.catalogue = tool, Catalogue(tool)

    def installed(self) -> dict[str, Package]:
        """Return the packages. rpm knows no half-installed one: ours are on record, and others show as two versions."""
        found, held, unfinished = rpm.instances(), holds.held(self.tool), record.get("unfinished")
        newest = {each.name: each for each in found}
        unfinished.update(each.name for each in found if _clashes(each, newest[each.name]))
        return {
            name: replace(each, held=name in held, configured=name not in unfinished) for name, each in newest.items()
        }

    def driver_parts(self, version: str | None) -> list[str]:
        """Return the driver's packages. The vGPU manager's has RHEL's version, and the driver's as its release."""
        wanted = rf"(^|[:-]){re.escape(version or '')}($|[_-])"
        parts = (each for each in rpm.instances() if version and is_part(each.name))
        return sorted({each.name for each in parts if re.search(wanted, each.version)})

    def available(self, name: str) -> list[str]:
        return self.catalogue(name)

    def update(self) -> None:
        self.catalogue = self._refreshed(None)

    @contextlib.contextmanager
    def fresh(self) -> Iterator[Offers]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._refreshed(Apart(folder))

    def rehearse(self, choose: Callable[[Offers], Sequence[str]]) -> Change:
        with tempfile.TemporaryDirectory() as folder:
            apart = Apart(folder)
            return self.tool.solve(Job(choose(self._refreshed(apart)), apart=apart))

    def _refreshed(self, apart: Apart | None) -> Catalogue:
        trouble = self.tool.refresh(apart)
        if trouble:
            errors.suspect(f"{self.tool.NAME} could not read every repository:\n{trouble}")
        return Catalogue(self.tool, apart)

    def build_needs(self, offers: Offers, release: str) -> list[str]:
        return headers.needs(offers, release, rpm.instances(), self.tool is zypper)

    def extra_modules(self, offers: Offers, release: str) -> list[str]:
        return headers.extra_modules(offers, release, rpm.instances(), self.tool is zypper)

    def provide_dkms(self, epel_package: str | None) -> None:
        if "dkms" not in self.installed() and not self.available("dkms"):
            dkms_sources.add(self.tool, epel_package, self.available)
            self.update()
            if not self.available("dkms"):
                raise Failed(dkms_sources.lacking(self.tool))

    def select_stream(self, stream: str | None) -> None:
        if self.tool is dnf:
            dnf.select_stream(stream)

    def can_install(self, specs: Sequence[str]) -> bool:
        """Return False also if they bring a kernel, as precompiled modules do that fit none of the node's."""
        job = Job(specs, unlocked=True, erasing=True, unfiltered=self.catalogue.with_drivers())
        try:
            coming = self.tool.solve(job).coming
        except GpuError:
            return False
        return not any(is_any(each.name, recipes.KERNEL_IMAGES) for each in coming)

    def solve(self, job: Job, driver: str | None) -> tuple[Job, Change]:
        """Return the job and its change. Some parts of a driver take others in any version, so those are named too."""
        job = replace(job, unfiltered=self.catalogue.with_drivers()) if driver else job
        while True:
            change = self.tool.solve(job)
            parts = (each for each in change.coming if is_part(each.name) and is_driver_version(each.version))
            astray = [each.name for each in parts if driver not in (None, upstream(each.version))]
            fitting = (exactly(name, driver, self.available) for name in astray if driver)
            more = [spec for spec in fitting if spec and spec not in job.specs]
            if not more:
                return job, change
            bare = set(map(name_of, more))
            job = replace(job, specs=[*(spec for spec in job.specs if spec not in bare), *more])

    def install(
        self, specs: Sequence[str], *, replace: bool = False, driver: str | None = None, note: Note = note_added
    ) -> None:
        """Install these. A file needs no signature, because its checksum was checked."""
        exact = {spec: rpm.spec(rpm.describe(spec)) if os.path.isabs(spec) else spec for spec in specs}
        job, change = self.solve(Job(specs, unlocked=replace, trusted=any(map(os.path.isabs, specs))), driver)
        if change.going:
            raise Refused(
                f"Installing {', '.join(exact.values())} would remove {', '.join(sorted(change.going))}. "
                "Remove that yourself, and run again."
            )
        before, found = self.installed(), rpm.instances()
        note({each.name for each in change.coming} - set(before), list(exact.values()))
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
        return dnf.changing_stream() if driver and self.tool is dnf else contextlib.nullcontext()

    def make_way(self, wanted: Collection[Package]) -> None:
        """Erase the other versions that would stay beside these: of precompiled modules, and after a cut-off update."""
        found, by_name = rpm.instances(), {each.name: each for each in wanted}
        others = [each for each in found if each.name in by_name and _clashes(each, by_name[each.name])]
        staying = [each for each in others if by_name[each.name] in found or _is_prebuilt(each.name)]
        rpm.erase(list(map(rpm.spec, staying)), needed_too=True)

    @contextlib.contextmanager
    def transaction(self, names: Collection[str]) -> Iterator[None]:
        """Record these as unfinished until the block has ended well. A lock follows its package to the new version."""
        unfinished, before = record.get("unfinished"), rpm.instances()
        record.add("unfinished", *filter(is_part, names))
        try:
            yield
        except GpuError as error:
            if rpm.instances() == before and not isinstance(error, errors.HungError):
                record.put("unfinished", unfinished)
            raise
        finally:
            holds.hold(self.tool, holds.held(self.tool) & set(names))
        record.put("unfinished", (unfinished & {each.name for each in rpm.instances()}) - set(names))

    def dependents(self, names: Sequence[str]) -> list[str]:
        return sorted({name for _need, name in rpm.needs(names)})

    def remove(self, names: Sequence[str]) -> None:
        """Remove these with rpm, which removes nothing else and needs no repository."""
        self.unhold(names)
        present = {each.name for each in rpm.instances()}
        rpm.erase(present.intersection(names))
        record.put("unfinished", (record.get("unfinished") & present) - set(names))

    def mark_automatic(self, names: Sequence[str]) -> None:
        """Do nothing, since `unneeded` goes by our own record."""

    def unneeded(self, among: Collection[str] | None = None) -> list[str]:
        present = self.installed()
        ours = set(base.added()) - set(base.added_by_name()) if among is None else among
        names = {name for name in ours if name in present and not present[name].held and not _is_kernel(name)}
        if holds.in_use(self.tool):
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
        ours = plugin in present and plugin in base.added()
        if ours and not holds.in_use(self.tool) and not self.dependents([plugin]):
            result.add(f"remove {plugin}", lambda: self.remove([plugin]))
        return result

    def why_no_holds(self, adopted: bool) -> str | None:
        """Return the obstacle. Adopting a driver or toolkit needs no repository, so it installs no lock plugin."""
        plugin = self.tool.lock_plugin_lacking() if adopted else None
        return self.tool.lock_obstacle() or (plugin and f"the node lacks {plugin}")

    def how_pinned(self, name: str) -> str:
        plugin = self.tool.lock_plugin_lacking()
        return f"in {self.tool.lock_file()}" + (f", after installing {plugin}" if plugin else "")

    def hold(self, names: Sequence[str]) -> None:
        plugin = self.tool.lock_plugin_lacking() if names else None
        if plugin:
            self.update()
            if not self.available(plugin):
                raise Refused(
                    f"No repository offers {plugin}, without which an update can part the driver's libraries from its "
                    "module. Install it, or set nvidia_driver_pin and nvidia_toolkit_pin to false."
                )
            note_added({each.name for each in self.tool.solve(Job([plugin])).coming} - set(self.installed()), [])
            self.tool.install(Job([plugin]))
        holds.hold(self.tool, names)

    def unhold(self, names: Sequence[str]) -> None:
        holds.unhold(self.tool, names)

    def is_busy(self) -> bool:
        return any(map(base.is_locked, rpm.LOCKS))


def _is_prebuilt(name: str) -> bool:
    return ("-kmp-" in name or name.startswith("kmod-")) and "dkms" not in name


def _clashes(one: Package, other: Package) -> bool:
    """Return whether two versions of a part conflict. The modules of one driver may be there for several kernels."""
    view = upstream if _is_prebuilt(one.name) else str
    return view(one.version) != view(other.version) and is_part(one.name) and not one.name.startswith("kernel")


def _is_kernel(name: str) -> bool:
    """Return whether it is a kernel. The node may be running one that came with its headers."""
    return name.startswith("kernel") and not is_any(name, recipes.KERNEL_BUILD_PARTS)
