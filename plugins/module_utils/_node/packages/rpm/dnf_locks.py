"""The list of dnf's versionlock plugin. Its own commands need the repositories, and leave comments behind."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ...._core import commands, files
from .. import recipes
from ..base import Package
from . import dnf, repo_files

CONFIG = "/etc/dnf/plugins/versionlock.conf"
LIST = "/etc/dnf/plugins/versionlock.list"
OSTREE = "/run/ostree-booted"
# NAME-EPOCH:VERSION-RELEASE.ARCH, or with the epoch in front as yum wrote it.
ENTRY = r"(?:\d+:)?([\w+.-]+)-(?:\d+:)?\d[^\s*-]*-[^\s*-]+?(\.i[3-6]86)?(?:\.\*)?"


def _settings() -> dict[str, str]:
    return repo_files.sections(files.peek(CONFIG)).get("main", {})


def path() -> str:
    return _settings().get("locklist", LIST).removeprefix("file://")


def _name(line: str) -> str | None:
    match = re.fullmatch(ENTRY, line.strip())
    return match[1] + (match[2] or "") if match else None


def names(text: str) -> set[str]:
    return set(filter(None, map(_name, text.splitlines())))


def entry(package: Package) -> str:
    name, architecture = re.findall(r"^(.+?)(?:\.(i[3-6]86))?$", package.name)[0]
    return f"{name}-{'' if ':' in package.version else '0:'}{package.version}.{architecture or '*'}\n"


def without(text: str, names: Sequence[str]) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if _name(line) not in names)


def lacks() -> str | None:
    return None if os.path.exists(CONFIG) else recipes.VERSIONLOCK


def obstacle() -> str | None:
    if not commands.which(dnf.NAME) or dnf.is_version_5() or os.path.exists(OSTREE):
        return "dnf 4 does not manage this node's packages"
    main = repo_files.sections(files.peek(dnf.CONFIG)).get("main", {})
    for file, value in ((CONFIG, _settings().get("enabled")), (dnf.CONFIG, main.get("plugins"))):
        if (value or "").lower() in repo_files.NO:
            return f"{file} turns dnf's version locks off"
    return None
