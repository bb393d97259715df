"""/etc/gpu-node/earlier.json: how other people's files and units were before we changed them, for uninstalling."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._core import files
from ..._core.plan import Plan
from . import records, systemd

PARTITIONS, TOOLKIT, DRIVER = "partitions", "toolkit", "driver"


def switch_unit(layer: str, unit: str, *verb: str) -> None:
    """Make a unit start at boot that did not, or with the verb `disable` the reverse."""
    _update(layer, "units", unit, _of(layer, "units").get(unit, verb == ("disable",)))
    systemd.systemctl("--no-reload", *verb, unit)


def has_enabled(layer: str, unit: str) -> bool:
    """Return whether it was we who made this unit start at boot."""
    return _of(layer, "units").get(unit) is False


@contextlib.contextmanager
def changing(layer: str, path: str, coming: bytes | None = None) -> Iterator[None]:
    """Back a file up while we change it. Once somebody else has edited it too, its earlier content is given up.

    With `coming`, the new content, the file is known as ours even if a kill comes before the end.
    """
    content, known = files.read_bytes(path), _of(layer, "files").get(path)
    before = None if content is None else base64.b64encode(content).decode()
    entry = known or {"before": before, "ours": _sum(content), "had_folder": os.path.isdir(os.path.dirname(path))}
    if not _is_unedited(entry, content):
        entry = {"edited": True}
    elif coming is not None:
        entry = {**entry, "ours": _sum(content), "coming": _sum(coming)}
    _update(layer, "files", path, entry)
    try:
        yield
    finally:
        if "edited" not in entry:
            note(layer, path)


def write(layer: str, path: str, content: bytes) -> None:
    with changing(layer, path, content):
        files.write(path, content)


def note(layer: str, path: str) -> None:
    """Record that the file is as our change left it."""
    entry = {key: value for key, value in _of(layer, "files")[path].items() if key != "coming"}
    _update(layer, "files", path, {**entry, "ours": _sum(files.read_bytes(path))})


def before_unnoted_change(layer: str, path: str) -> bytes | None:
    """Return a file's earlier content if it has changed, though no change of ours was noted. Otherwise None."""
    entry = _of(layer, "files").get(path, {})
    unnoted = "ours" in entry and entry["ours"] == _sum(_before(entry)) and not can_restore(layer, path)
    return (_before(entry) or b"") if unnoted else None


def can_restore(layer: str, path: str) -> bool:
    return _is_unedited(_of(layer, "files").get(path, {}), files.read_bytes(path))


def _is_unedited(entry: dict[str, Any], now: bytes | None) -> bool:
    return "ours" in entry and (_sum(now) in (entry["ours"], entry.get("coming")) or _before(entry) == now)


def plan_restore(layer: str) -> Plan:
    """Plan to restore a layer's files and units. A file that has been edited since stays."""
    result = Plan()
    for path in _of(layer, "files"):
        result.extend(_plan_restore_file(layer, path))
    for unit, enabled in _of(layer, "units").items():
        if systemd.file_state(unit) in ("enabled", "disabled", "static"):
            verb = "enable" if enabled else "disable"
            result.add(f"{verb} {unit} again", partial(systemd.systemctl, "--no-reload", verb, unit))
    if layer in _load():
        result.add(f"forget what the {layer} layer changed", partial(_forget, layer))
    return result


def restore(layer: str, path: str) -> None:
    """Restore one file, if we changed it and nobody else has since."""
    if can_restore(layer, path):
        _plan_restore_file(layer, path).apply()


def _plan_restore_file(layer: str, path: str) -> Plan:
    result, entry, now = Plan(), _of(layer, "files")[path], files.read_bytes(path)
    if now is not None and not can_restore(layer, path):
        result.warnings.append(f"{path} stays, since it was edited after the collection changed it.")
    elif now is not None and _before(entry) is None:
        remove = files.remove if entry.get("had_folder") else files.remove_with_empty_folder
        result.add(f"remove {path}", partial(remove, os.path.realpath(path)))
    elif now is not None and _before(entry) != now:
        result.add(f"restore {path}", partial(files.write, path, _before(entry) or b""))
    return result


def _sum(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _before(entry: dict[str, Any]) -> bytes | None:
    return None if entry["before"] is None else base64.b64decode(entry["before"])


def _load() -> dict[str, Any]:
    return records.BACKUPS.load() or {}


def _of(layer: str, kind: str) -> dict[str, Any]:
    return dict(_load().get(layer, {}).get(kind, {}))


def _update(layer: str, kind: str, name: str, value: object) -> None:
    record = _load()
    record.setdefault(layer, {}).setdefault(kind, {})[name] = value
    _save(record)


def _forget(layer: str) -> None:
    _save({name: values for name, values in _load().items() if name != layer})


def _save(record: dict[str, Any]) -> None:
    if record:
        # A config may hold a proxy's password.
        records.BACKUPS.save(record, 0o600)
    else:
        records.BACKUPS.remove()
