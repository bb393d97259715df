"""Read nodes from recorded diagnoses and earlier reports."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...module_utils._core import files
from ...module_utils._core.errors import Refused
from .fleet import UNDATED, UNREACHABLE, Node

FORMAT = 1
MAX_BYTES = 256 * 1024 * 1024


def read(paths: Iterable[str]) -> Iterator[Node]:
    for given in map(Path, paths):
        for path in (
            sorted(each for each in given.iterdir() if each.suffix.lower() == ".json") if given.is_dir() else [given]
        ):
            yield from nodes(_entries(path), str(path), datetime.fromtimestamp(path.stat().st_mtime, UTC))


def nodes(entries: Any, source: str, written: datetime) -> list[Node]:
    """Return the nodes of these entries. `written` is when their source was written."""
    try:
        return [Node.of(_dated(entry, written)) for entry in entries]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise Refused(f"{source} is neither the doctor's result nor a report: {cause}.") from error


def absent(hosts: Iterable[str], found: Iterable[Node]) -> list[Node]:
    """Return an unreachable node for each of the hosts of which nothing is known."""
    known, now = {node.entry["host"] for node in found}, datetime.now(UTC).isoformat()
    reason = "It was not examined. A play leaves out a host that has failed or was unreachable in an earlier task."
    return [Node.of({"host": host, "time": now, UNREACHABLE: reason}) for host in hosts if host not in known]


def _dated(entry: dict[str, Any], written: datetime) -> dict[str, Any]:
    """Return the entry with its time. That of its source stands in for one that is missing or in the future."""
    stated = entry.get("time") or entry.get("diagnosis", {}).get("time")
    if stated is not None:
        time = _time(stated)
        return {**entry, "time": (time if time <= datetime.now(UTC) else written).isoformat()}
    # Only the entries of a report have a status.
    return {**entry, "time": written.isoformat(), **({UNDATED: True} if "status" in entry else {})}


def _time(stated: Any) -> datetime:
    with contextlib.suppress(TypeError, ValueError):
        time = datetime.fromisoformat(stated)
        if time.tzinfo:
            return time
    raise ValueError(f"{stated!r} is no time with a zone, such as 2026-01-31T09:00:00+00:00")


def _entries(path: Path) -> Any:
    content = files.read_bytes(str(path), MAX_BYTES)
    if content is None:
        raise Refused(f"{path} does not exist.")
    try:
        data = json.loads(content)
    except ValueError as error:
        raise Refused(f"{path} is not JSON: {error}.") from error
    except RecursionError as error:
        raise Refused(f"{path} is nested too deeply to be a diagnosis.") from error
    if not (isinstance(data, dict) and "nodes" in data):
        return [{"host": path.stem, "diagnosis": data}]
    if data.get("format") != FORMAT:
        raise Refused(f"{path} has the format {data.get('format')!r}, and this release reads {FORMAT}.")
    return data["nodes"]
