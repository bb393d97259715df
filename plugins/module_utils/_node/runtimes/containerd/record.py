"""Record our edits on the node, so that any controller can take them out and keep what others have changed since."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...formats import tables, toml_editor, toml_reader
from ...formats.tables import Table
from ...host import own_files, records, state
from .. import oci_runtime, stored
from ..containerd_shared.config import BINARY, CRI_V1, CRI_V2, CRI_V3, RUNTIMES, Config
from ..containerd_shared.daemon import DEFAULT_CONFIG
from ..containerd_shared.handlers import Claims
from ..stored import DROP_IN_HEADER, decode, encode
from . import legacy

_SETS = ("imports", *legacy.PLUGIN_LISTS)


@dataclass
class Record:
    claims: Claims = field(default_factory=Claims)
    originals: dict[str, str | None] = field(default_factory=dict)
    """This has each file without our edits, encoded, and None for one that we created."""
    written: dict[str, str | None] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """We created these."""
    running: dict[str, str | None] = field(default_factory=dict)
    """After an edit without a restart, this has the files as the daemon read them."""
    invocation: str = ""
    """`running` applies to this start of the unit."""


def file(config_path: str) -> state.Record[Any]:
    return stored.for_config(records.CONTAINERD, config_path, DEFAULT_CONFIG)


def load(config_path: str) -> Record:
    def build(claims: dict[str, Any] | None = None, **others: Any) -> Record:
        return Record(Claims(**claims or {}), **others)

    return stored.load(file(config_path), build)


def updated(recorded: Record, found: Config, edits: dict[str, bytes | None], claims: Claims) -> Record:
    """Return the record after these edits. What others changed in the meantime becomes a part of the originals."""
    originals = {path: encode(_original(path, found.content(path), recorded)) for path in edits}
    if found.drop_in in originals and found.drop_in not in recorded.written:
        originals[found.drop_in] = None
    written = {path: encode(content) for path, content in edits.items()}
    return Record(claims, {**recorded.originals, **originals}, {**recorded.written, **written})


def undone(config: Config, recorded: Record) -> Config:
    """Return the config without us. The drop-in is known by its header, so it goes even if the record is lost."""
    found = config
    for path in recorded.written:
        config = config.with_content(path, _original(path, found.content(path), recorded))
    if config.drop_in not in recorded.written:
        if own_files.is_anothers(config.drop_in):
            return config
        config = config.with_content(config.drop_in, None)
    root = config.data(config.root.path)
    if config.drop_in_import in root.get("imports", []):
        root["imports"].remove(config.drop_in_import)
        config = config.with_data(config.root.path, {key: root[key] for key in root if key != "imports" or root[key]})
    return config


def _original(path: str, current: bytes | None, recorded: Record) -> bytes | None:
    if path not in recorded.written or current is None:
        return current
    before, written = decode(recorded.originals[path]), decode(recorded.written[path])
    if current == written:
        return before
    now, ours, theirs = (toml_reader.parse(content or b"", path) for content in (current, written, before))
    content = toml_editor.rewrite(current, _without_ours(now, ours, theirs), path)
    content = toml_editor.without_bare_headers(
        content, toml_editor.headers(written or b"") - toml_editor.headers(before or b"")
    )
    return None if before is None and not content.removeprefix(DROP_IN_HEADER).strip() else content


def _without_ours(now: Table, ours: Table, before: Table) -> Table:
    base = before
    raised_version = ours.get("version", 1) != before.get("version", 1)
    if raised_version:
        base = {**legacy.with_long_names(before), "version": ours.get("version")}
    result = _reverted(now, ours, base)
    for plugin in (CRI_V1, CRI_V2, CRI_V3):
        _settle_handlers(result, now, ours, base, ("plugins", plugin, *RUNTIMES))
    # Whatever the file now says about plugins relies on the version that we stated.
    if raised_version and not any(tables.leaves(result.get("plugins", {}))) and _same_lists(result, base):
        for key in ("version", *legacy.PLUGIN_LISTS):
            result.pop(key, None)
            result.update({key: before[key]} if key in before else {})
    return _pruned(result, ours, base)


def _same_lists(left: Table, right: Table) -> bool:
    return all(sorted(left.get(key, [])) == sorted(right.get(key, [])) for key in legacy.PLUGIN_LISTS)


def _reverted(now: Table, ours: Table, before: Table) -> Table:
    result = tables.merged(now)
    for path in tables.differences(ours, before):
        value, written, old = (tables.get(data, path) for data in (now, ours, before))
        if tables.same(value, written):
            value = old
        elif path[0] in _SETS and isinstance(value, list):
            written, old = written or [], old or []
            value = [item for item in value if item in old or item not in written]
            value += [item for item in old if item not in written and item not in value]
        if value is None:
            tables.drop(result, path)
        else:
            tables.put(result, path, value)
    return result


def _settle_handlers(result: Table, now: Table, ours: Table, before: Table, path: tables.Path) -> None:
    """Keep or drop as a whole each handler that we added, because a part of one is a broken handler."""
    current, written = tables.subtable(now, path), tables.subtable(ours, path)
    added = [name for name in written if name in current and name not in tables.subtable(before, path)]
    # nodeadm writes the file anew, without our other handlers and with one of the same name as its default.
    default = tables.get(now, (*path[:-1], "default_runtime_name"))
    is_anew = not written.keys() <= {*current, *tables.subtable(before, path)}
    is_their_default = is_anew and default != tables.get(ours, (*path[:-1], "default_runtime_name"))
    for name in added:
        tables.drop(result, (*path, name))
        binary = tables.get(current, (name, *BINARY))
        is_theirs = is_their_default and name == default
        if is_theirs or oci_runtime.was_taken_from_us(binary, tables.get(written, (name, *BINARY))):
            tables.put(result, (*path, name), current[name])
    # On 1.x the built-in runc comes back only when no handler at all is declared.
    if "runc" in added and (tables.subtable(result, path) or not tables.same(current["runc"], written["runc"])):
        tables.put(result, (*path, "runc"), current["runc"])


def _pruned(table: Table, ours: Table, before: Table) -> Table:
    """Return the table without the tables that we added and that are now empty."""
    result = {}
    for key, value in table.items():
        if isinstance(value, dict):
            value = _pruned(value, tables.subtable(ours, (key,)), tables.subtable(before, (key,)))
        if value != {} or key in before or key not in ours:
            result[key] = value
    return result
