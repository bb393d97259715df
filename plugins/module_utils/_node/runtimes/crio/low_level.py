"""The NVIDIA runtime hands each container on to runc or crun, and CRI-O's packages keep theirs off the PATH."""

from __future__ import annotations

import shutil

from ...._core import commands, files
from ...._core.errors import Refused
from ...formats import tables, toml_editor, toml_reader
from ...gpu import toolkit
from ..stored import decode, encode
from ..transaction.journal import Change
from . import drop_in
from .config import Settings

TABLE = "nvidia-container-runtime"
DEFAULT = ["runc", "crun"]


def changes(theirs: Settings, record: dict[str, dict[str, str | None]], present: bool) -> list[Change]:
    """List CRI-O's own OCI runtime for NVIDIA's. It goes last, so that no running container changes its runtime."""
    found = []
    for path in (toolkit.CONFIG, toolkit.WRAPPER_CONFIG):
        old = new = files.read_bytes(path)
        recorded = record.get(path)
        if old is None:
            continue
        if present and not finds_one(old, path):
            program, names = theirs.binaries[drop_in.template(theirs)], listed(old, path)
            if program not in names:
                new = with_list(old, [*names, program])
                record[path] = {"program": program, "original": encode(old), "written": encode(new)}
        elif not present and recorded and old == decode(recorded["written"]):
            new = decode(recorded["original"])
        elif not present and recorded and recorded["program"] in (names := listed(old, path)):
            new = with_list(old, [name for name in names if name != recorded["program"]])
        found.append(Change.of(path, old, new))
    return found


def listed(content: bytes, path: str) -> list[str]:
    table = toml_reader.parse(content, path).get(TABLE, {})
    names = table.get("runtimes", DEFAULT) if isinstance(table, dict) else None
    if not isinstance(names, list):
        raise Refused(f"{TABLE}.runtimes in {path} is not a list. Fix it and run again.")
    return list(map(str, names))


def finds_one(content: bytes, path: str) -> bool:
    return any(shutil.which(name, path=commands.SYSTEM_PATH) for name in listed(content, path))


def with_list(content: bytes, names: list[str]) -> bytes:
    name = "The NVIDIA runtime's config"
    wanted = toml_reader.parse(content, name)
    tables.put(wanted, (TABLE, "runtimes"), names)
    return toml_editor.rewrite(content, wanted, name)
