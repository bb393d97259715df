"""Read the settings that we manage, in one form for a config dump and for a running daemon."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...formats import tables
from ...formats.tables import Path, Table
from .config import CRI_IDS, CRI_V2, CRI_V3, DEFAULT_NAME, RUNTIMES

DEFAULT_ADDRESS = "/run/containerd/containerd.sock"

# Keys of a handler that a daemon reports as they were written. It fills in others, such as the sandboxer.
_REPORTED = ("runtimepath", "baseruntimespec", "podannotations", "containerannotations", "privilegedwithouthostdevices")


@dataclass(frozen=True)
class Handler:
    runtime_type: str
    binary: str
    options: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def container_annotations(self) -> list[str]:
        return list(self.details.get("containerannotations", []))

    @property
    def pod_annotations(self) -> list[str]:
        return list(self.details.get("podannotations", []))


@dataclass(frozen=True)
class Settings:
    handlers: dict[str, Handler]
    default_handler: str
    enable_cdi: bool | None
    """This is None where containerd reads no specs."""
    spec_dirs: list[str]
    enable_selinux: bool = False

    def pick(self, handlers: Iterable[str], keys: Iterable[str]) -> Table:
        """Return some handlers and settings as JSON data, for comparing. A handler that does not exist is None."""
        picked: Table = {key: getattr(self, key) for key in keys}
        for name in handlers:
            handler = self.handlers.get(name)
            picked[f"handler {name}"] = handler and tables.without_zeros(vars(handler))
        return picked


def cri_path(dump: Table) -> Path:
    return ("plugins", CRI_V3 if dump.get("version", 2) >= 3 else CRI_V2)


def cri_enabled(dump: Table) -> bool:
    return not any(name in CRI_IDS for name in dump.get("disabled_plugins", []))


def address(dump: Table) -> str:
    newer = tables.get(dump, ("plugins", "io.containerd.server.v1.grpc", "address"))
    return str(newer or tables.get(dump, ("grpc", "address")) or DEFAULT_ADDRESS)


def from_dump(dump: Table) -> Settings:
    table = tables.subtable(dump, cri_path(dump)) if cri_enabled(dump) else {}
    return _settings(with_legacy_default(table))


def from_daemon(config: Table) -> Settings:
    return _settings(config)


def with_legacy_default(table: Table) -> Table:
    """Return the table as 1.x reads it, where a `default_runtime` table becomes the default handler, `default`."""
    legacy = tables.subtable(table, ("containerd", "default_runtime"))
    if not legacy.get("runtime_type"):
        return table
    table = tables.merged(table)
    tables.put(table, (*RUNTIMES, "default"), legacy)
    tables.put(table, DEFAULT_NAME, "default")
    return table


def _fold(table: Table) -> Table:
    """Return the table with plain keys, since the file says `runtime_type` where the daemon says `runtimeType`."""
    return {key.replace("_", "").lower(): value for key, value in table.items()}


def _settings(table: Table) -> Settings:
    top = _fold(table)
    # The switch is deprecated since 2.2. A containerd that has spec folders and leaves it out has CDI on.
    if top.get("enablecdi") is None and "cdispecdirs" in top:
        top["enablecdi"] = True
    return Settings(
        handlers={name: _handler(_fold(value)) for name, value in tables.subtable(table, RUNTIMES).items()},
        default_handler=_fold(tables.subtable(table, ("containerd",))).get("defaultruntimename", ""),
        enable_cdi=top.get("enablecdi"),
        spec_dirs=top.get("cdispecdirs") or [],
        enable_selinux=bool(top.get("enableselinux")),
    )


def _handler(table: Table) -> Handler:
    options = table.get("options") or {}
    details = {key: table[key] for key in _REPORTED if table.get(key)}
    return Handler(table.get("runtimetype", ""), options.get("BinaryName", ""), options, details)
