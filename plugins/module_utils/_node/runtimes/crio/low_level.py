"""The NVIDIA runtime hands each container on to runc or crun, and CRI-O's packages keep theirs off the PATH."""

from __future__ import annotations

import shutil

from ...._core import commands
from ...._core.errors import Refused
from ...formats import tables, toml_editor, toml_syntax

TABLE = "nvidia-container-runtime"
DEFAULT = ["runc", "crun"]


def listed(content: bytes, path: str) -> list[str]:
    table = toml_syntax.parse(content, path).get(TABLE, {})
    names = table.get("runtimes", DEFAULT) if isinstance(table, dict) else None
    if not isinstance(names, list):
        raise Refused(f"{TABLE}.runtimes in {path} is not a list. Fix it and run again.")
    return list(map(str, names))


def finds_one(content: bytes, path: str) -> bool:
    return any(shutil.which(name, path=commands.SYSTEM_PATH) for name in listed(content, path))


def with_list(content: bytes, names: list[str]) -> bytes:
    name = "The NVIDIA runtime's config"
    wanted = toml_syntax.parse(content, name)
    tables.put(wanted, (TABLE, "runtimes"), names)
    return toml_editor.rewrite(content, wanted, name)
