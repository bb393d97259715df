"""The NVIDIA runtime hands each container on to runc or crun, and CRI-O's packages keep theirs off the PATH."""

from __future__ import annotations

import shutil

from ...host import commands
from ...host.errors import NodeError
from ..containerd import document, syntax, tables

TABLE = "nvidia-container-runtime"
DEFAULT = ["runc", "crun"]


def listed(content: bytes, path: str) -> list[str]:
    table = syntax.parse(content, path).get(TABLE, {})
    names = table.get("runtimes", DEFAULT) if isinstance(table, dict) else None
    if not isinstance(names, list):
        raise NodeError(f"{TABLE}.runtimes in {path} is not a list. Mend it and run again.")
    return list(map(str, names))


def finds_one(content: bytes, path: str) -> bool:
    return any(shutil.which(name, path=commands.SYSTEM_PATH) for name in listed(content, path))


def with_list(content: bytes, names: list[str]) -> bytes:
    name = "The NVIDIA runtime's config"
    wanted = syntax.parse(content, name)
    tables.put(wanted, (TABLE, "runtimes"), names)
    return document.rewrite(content, wanted, name)
