"""Implement `Switcher` for Debian packages."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ...._core import commands
from ...._core.errors import Failed
from ..base import Package, note_added
from . import apt

OFFLINE = ("-oDir::Etc::sourcelist=/dev/null", "-oDir::Etc::sourceparts=-", *apt.NO_CACHES)


def fetch(specs: Sequence[str], driver: str, folder: str) -> set[str]:
    with apt.changing_to(driver) as argv:
        output = _solve(argv, specs)
    coming = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", output, re.MULTILINE)
    fetch_installed([Package(name, version) for name, version in coming], folder)
    return apt.touched(output, "Remv|Purg")


def fetch_installed(packages: Sequence[Package], folder: str) -> None:
    if packages:
        specs = [f"{package.name}={package.version}" for package in packages]
        commands.run(["apt-get", "-q", "-oAcquire::Retries=3", "download", "--", *specs], timeout=3600, cwd=folder)


def describe(path: str) -> Package:
    name, architecture, version = commands.run([*apt.FILE_FORMAT.query, path]).out.split()
    return Package(name if architecture in ("all", apt.architecture()) else f"{name}:{architecture}", version)


def installed_files(names: Sequence[str]) -> list[str]:
    return commands.run(["dpkg-query", "--listfiles", "--", *names]).out.splitlines() if names else []


def files_in(path: str) -> list[str]:
    return re.findall(r" \.(/\S+)", commands.run(["dpkg-deb", "--contents", path], timeout=600).out)


def switch(paths: Sequence[str], outgoing: Collection[str], named: Collection[str]) -> None:
    apt.finish_interrupted()
    before = apt.installed()
    words = [*paths, *(f"{name}-" for name in outgoing if name in before)]
    argv = [*apt.CHANGE, *OFFLINE, "--reinstall", *apt.KEEPING_CONFIGS, "install"]
    if apt.half_installed() and apt.simulate(argv, words).code:
        _force_into_place(paths, [name for name in outgoing if name in before])
        words = list(paths)
    output = _solve(argv, words)
    others = sorted((apt.touched(output, "Remv|Purg") & set(before)) - set(outgoing))
    if others:
        raise Failed(f"Changing the driver would also remove {', '.join(others)}.")
    coming = apt.touched(output, "Inst")
    automatic = set(commands.run(["apt-mark", "showauto"]).out.split()) | (coming - set(before))
    note_added(coming - set(before), list(named))
    # A hold would outlast its package.
    apt.unhold([name for name in outgoing if name in before and before[name].held])
    apt.locked([*argv, "--", *words], 7200)
    apt.mark_automatic(sorted((automatic & coming) - set(named)))


def _force_into_place(paths: Sequence[str], outgoing: Sequence[str]) -> None:
    """Use dpkg, since apt takes no files while a package is half installed or lacks a dependency."""
    forced = ["dpkg", "--force-depends,breaks,conflicts,hold,remove-reinstreq"]
    for action, words in (("--remove", outgoing), ("--unpack", paths)):
        if words:
            apt.locked([*forced, action, "--", *words], 3600)
    apt.finish_interrupted()


def _solve(argv: Sequence[str], words: Sequence[str]) -> str:
    result = apt.simulate(argv, words)
    if result.code:
        raise Failed(f"apt cannot work out the change: {apt.explained(result)}")
    return result.out
