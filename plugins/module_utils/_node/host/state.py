"""The wanted state in /etc/gpu-node: one JSON file for each subject."""

from __future__ import annotations

import json
from typing import Any

from . import files
from .errors import NodeError

FOLDER = "/etc/gpu-node"
FORMAT = 1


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
        raise NodeError(f"{path(name)} is not valid JSON ({error}). Mend it, or remove it and run the play.") from error
    found = record.pop("format", None) if isinstance(record, dict) else None
    if found != FORMAT:
        raise NodeError(
            f"{path(name)} has format {found!r}, and this release reads format {FORMAT}. "
            "Use the release of gpunode.provision that wrote it, or a later one."
        )
    return dict(record)


def render(record: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=2, sort_keys=True) + "\n"


def save(name: str, record: dict[str, Any]) -> None:
    files.write(path(name), render(record).encode())
