"""Changing one driver's RPM packages for another's, from files that were downloaded beforehand."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...._core import commands
from ...._core.errors import GpuError
from ..base import Package, note_added
from . import record, rpm
from .manager import Manager
from .record import MOVING
from .tool import Job


@dataclass(frozen=True)
class Switcher:
    manager: Manager

    def fetch(self, specs: Sequence[str], driver: str, folder: str) -> set[str]:
        job, change = self.manager.solve(Job(specs, unlocked=True, erasing=True), driver)
        self._download(job, change.coming, folder)
        return change.going

    def fetch_installed(self, packages: Sequence[Package], folder: str) -> None:
        job = Job(list(map(rpm.spec, packages)), unlocked=True, again=True)
        self._download(replace(job, unfiltered=self.manager.catalogue.with_drivers()), packages, folder)

    def _download(self, job: Job, packages: Sequence[Package], folder: str) -> None:
        """Both tools pass over an installed package that no repository has any more."""
        if packages:
            self.manager.tool.download(job, folder)
        arrived = {rpm.spec(rpm.describe(path)) for path in glob.glob(f"{folder}/**/*.rpm", recursive=True)}
        missing = sorted(set(map(rpm.spec, packages)) - arrived)
        if missing:
            raise GpuError(f"No repository offers {', '.join(missing)}.")

    def describe(self, path: str) -> Package:
        return rpm.describe(path)

    def installed_files(self, names: Sequence[str]) -> list[str]:
        return rpm.paths("--list", "--", *names) if names else []

    def files_in(self, path: str) -> list[str]:
        return rpm.paths("--list", "--package", path)

    def switch(self, paths: Sequence[str], outgoing: Collection[str], named: Collection[str]) -> None:
        """What goes is erased first: its files may be in the way, and its scripts would remove the new module."""
        manager, coming = self.manager, {path: rpm.describe(path) for path in paths}
        before, found = manager.installed(), rpm.instances()
        names, going = {each.name for each in coming.values()}, sorted(set(outgoing) & set(before))
        new = [path for path, each in coming.items() if each not in found]
        again = [path for path, each in coming.items() if each in found and rpm.is_part(each.name)]
        job = Job(new, unlocked=True, offline=True, trusted=True)

        provided = rpm.provided_by(paths)
        others = {name for need, name in rpm.needs(going) if not rpm.capabilities(need) & provided} - names
        if new:
            others.update(manager.tool.solve(replace(job, erasing=True)).going - {*outgoing, *names})
        if others:
            raise GpuError(f"Changing the driver would also remove {', '.join(sorted(others))}.")

        _note_moving_settings(going, paths)
        note_added(names - set(before), list(named))
        with manager.transaction({*names, *going}):
            rpm.erase(going, needed_too=True)
            manager.make_way(list(coming.values()))
            if new:
                manager.tool.install(job)
            if again:
                manager.tool.install(replace(job, specs=again, again=True))
        _restore_moved_settings(paths)


def _note_moving_settings(going: Sequence[str], paths: Sequence[str]) -> None:
    """rpm renames an edited setting when its package goes, though a package of another name takes the file over."""
    if going:
        shared = set(rpm.paths("--configfiles", "--", *going)) & _settings_in(paths)
        verified = commands.run(["rpm", "--verify", "--nodeps", "--noscripts", "--", *going], timeout=600, check=False)
        record.add(MOVING, *shared.intersection(re.findall(r"^..5\S* +c (/.*)", verified.out, re.MULTILINE)))


def _restore_moved_settings(paths: Sequence[str]) -> None:
    """The record outlasts a switch that was cut off, whichever way the next one goes."""
    moving = record.get(MOVING)
    for path in moving & _settings_in(paths) if moving else ():
        if os.path.exists(f"{path}.rpmsave"):
            os.replace(f"{path}.rpmsave", path)
        record.drop(MOVING, path)


def _settings_in(paths: Sequence[str]) -> set[str]:
    return set(rpm.paths("--configfiles", "--package", *paths)) if paths else set()
