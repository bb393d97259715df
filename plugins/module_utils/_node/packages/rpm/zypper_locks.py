"""zypper's locks. Its own commands would write the whole file anew, without its comments."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...._core import commands
from ..base import Package
from . import repo_files, zypper


def _settings() -> dict[str, str]:
    return repo_files.sections(zypper.config()).get("main", {})


def path() -> str:
    return _settings().get("locksfile.path", "/etc/zypp/locks")


def _stanzas(text: str) -> list[str]:
    """Each with the empty line that ends it."""
    return re.findall(r"(?:[^\S\n]*\S[^\n]*(?:\n|$))*(?:[^\S\n]*(?:\n|$))", text)


def _name(stanza: str) -> str | None:
    """A lock for a version or a repository leaves others free."""
    pairs = re.findall(r"^[ \t]*(\w+)[ \t]*:(.*)", stanza, re.MULTILINE)
    values = {key: value.strip() for key, value in pairs}
    name = values.get("solvable_name", "")
    plain = len(values) == len(pairs) and not {"version", "repo", "install_status"} & set(values)
    return name if plain and values.get("type", "package") == "package" and re.fullmatch(r"[\w+.-]+", name) else None


def names(text: str) -> set[str]:
    return set(filter(None, map(_name, _stanzas(text))))


def entry(package: Package) -> str:
    return f"type: package\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: {package.name}\n\n"


def without(text: str, names: Sequence[str]) -> str:
    return "".join(stanza for stanza in _stanzas(text) if _name(stanza) not in names)


def lacks() -> str | None:
    return None


def obstacle() -> str | None:
    if not commands.which(zypper.NAME):
        return "the node has no zypper"
    return "zypp.conf turns locks off" if _settings().get("locksfile.apply", "").lower() in repo_files.NO else None
