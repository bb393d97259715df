"""Nested dictionaries, addressed by paths of keys."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

Table = dict[str, Any]
Path = tuple[str, ...]


def get(table: Table, path: Path) -> Any:
    """Return the value at a path, or None. TOML has no null, so None always means absent."""
    value: Any = table
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def subtable(table: Table, path: Path) -> Table:
    value = get(table, path)
    return value if isinstance(value, dict) else {}


def put(table: Table, path: Path, value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(table.get(key), dict):
            table[key] = {}
        table = table[key]
    table[path[-1]] = copy.deepcopy(value)


def drop(table: Table, path: Path) -> None:
    subtable(table, path[:-1]).pop(path[-1], None)


def leaves(table: Table, prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield every value that is not a table. A table's own values come before those of its subtables."""
    for key, value in table.items():
        if not isinstance(value, dict):
            yield (*prefix, key), value
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, (*prefix, key))


def merged(*layers: Table) -> Table:
    """Merge key by key; later layers win."""
    result: Table = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(subtable(result, (key,)), value) if isinstance(value, dict) else copy.deepcopy(value)
    return result


def same(left: Any, right: Any) -> bool:
    """Return whether two values are equal, where true is not 1, and nan is nan."""
    if isinstance(left, dict) and isinstance(right, dict):
        return not differences(left, right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and (left == right or repr(left) == repr(right))


def differences(left: Table, right: Table) -> list[Path]:
    """Return the paths of the values that differ. Empty tables do not count."""
    old, new = dict(leaves(left)), dict(leaves(right))
    return [path for path in {**old, **new} if not same(old.get(path), new.get(path))]


def without_zeros(table: Table) -> Table:
    """Leave out "", 0, false and [], which Go does not tell from a missing value."""
    result: Table = {}
    for path, value in leaves(table):
        if value:
            put(result, path, value)
    return result


def within(path: Path, prefix: Path) -> bool:
    return path[: len(prefix)] == prefix
