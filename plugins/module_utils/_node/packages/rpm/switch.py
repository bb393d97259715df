"""Implement `Switcher` for RPM packages."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...._core import commands
from ...._core.errors import Failed, Refused
from ..base import Package, is_part, note_added
from . import record, rpm
from .manager import Manager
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
        """Download and check, since both tools skip an installed package that no repository has any more."""
        if packages:
            self.manager.tool.download(job, folder)
        arrived = {rpm.spec(rpm.describe(path)) for path in glob.glob(f"{folder}/**/*.rpm", recursive=True)}
        missing = sorted(set(map(rpm.spec, packages)) - arrived)
        if missing:
            raise Failed(f"No repository offers {', '.join(missing)}.")

    def describe(self, path: str) -> Package:
        return rpm.describe(path)

    def installed_files(self, names: Sequence[str]) -> list[str]:
        return rpm.paths("--list", "--", *names) if names else []

    def files_in(self, path: str) -> list[str]:
        return rpm.paths("--list", "--package", path)

    def switch(self, paths: Sequence[str], outgoing: Collection[str], named: Collection[str]) -> None:
        """Erase what goes, and then install.

        The old files may be in the way, and scripts would remove the new module.
        """
        manager, coming = self.manager, {path: rpm.describe(path) for path in paths}
        before, found = manager.installed(), rpm.instances()
        names, going = {each.name for each in coming.values()}, sorted(set(outgoing) & set(before))
        new = [path for path, each in coming.items() if each not in found]
        again = [path for path, each in coming.items() if each in found and is_part(each.name)]
        job = Job(new, unlocked=True, offline=True, trusted=True)

        provided = rpm.provided_by(paths)
        others = {name for need, name in rpm.needs(going) if not rpm.capabilities(need) & provided} - names
        if new:
            others.update(manager.tool.solve(replace(job, erasing=True)).going - {*outgoing, *names})
        if others:
            raise Refused(f"Changing the driver would also remove {', '.join(sorted(others))}.")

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
    """Record the edited settings that another package takes over, since rpm renames them when their package goes."""
    if going:
        shared = set(rpm.paths("--configfiles", "--", *going)) & _settings_in(paths)
        verified = commands.run(["rpm", "--verify", "--nodeps", "--noscripts", "--", *going], timeout=600, check=False)
        record.add("moving", *shared.intersection(re.findall(r"^..5\S* +c (/.*)", verified.out, re.MULTILINE)))


def _restore_moved_settings(paths: Sequence[str]) -> None:
    """Put those settings back. The record outlasts a switch that was cut off, whichever way the next one goes."""
    moving = record.get("moving")
    for path in moving & _settings_in(paths) if moving else ():
        if os.path.exists(f"{path}.rpmsave"):
            os.replace(f"{path}.rpmsave", path)
        record.drop("moving", path)


def _settings_in(paths: Sequence[str]) -> set[str]:
    return set(rpm.paths("--configfiles", "--package", *paths)) if paths else set()
