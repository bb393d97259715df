"""The wanted state in /etc/gpu-node: one JSON file for each subject."""

from __future__ import annotations

import json
from typing import Any

from ..._core import files
from ..._core.errors import NodeError
from . import record_kinds, shapes

FOLDER = "/etc/gpu-node"
FORMAT = 1


class DamagedError(NodeError):
    """A record cannot be used, and waiting will not change that."""


def damaged(name: str, fault: str) -> DamagedError:
    return DamagedError(
        f"{path(name)} is damaged: {fault}. Restore it from a backup, or mend it. "
        f"If you cannot, {record_kinds.of(name).otherwise}."
    )


def names() -> list[str]:
    """Return the names of the records that this node has."""
    return [name.removesuffix(".json") for name in files.listdir(FOLDER) if name.endswith(".json")]


def path(name: str) -> str:
    return f"{FOLDER}/{name}.json"


def load(name: str) -> dict[str, Any]:
    """The record without its format number; empty if there is none."""
    data = files.read_bytes(path(name))
    if data is None:
        return {}
    try:
        record = json.loads(data)
    except (ValueError, RecursionError) as error:
        line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise damaged(name, f"it is not valid JSON{line}" if data.strip() else "it is empty") from None
    if not isinstance(record, dict):
        raise damaged(name, "it is not a JSON object")
    found = record.pop("format", None)
    if type(found) is not int:
        raise damaged(name, "it has no format number")
    if found != FORMAT:
        raise DamagedError(
            f"{path(name)} has format {found}, and this release reads format {FORMAT}. "
            "Use the release of gpunode.provision that wrote it, or a later one."
        )
    if fault := shapes.fault(record, record_kinds.of(name).shape):
        raise damaged(name, fault)
    return record


def render(record: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=2, sort_keys=True) + "\n"


def save(name: str, record: dict[str, Any]) -> None:
    files.write(path(name), render(record).encode())
