"""Recognise and convert version 1 of the config format, which calls plugins by short names."""

from __future__ import annotations

from ...formats import tables, toml_editor
from ...formats.tables import Table
from ..containerd_shared.config import Config

PLUGIN_LISTS = ("disabled_plugins", "required_plugins")

_KINDS = {
    "gc.v1": "scheduler",
    "internal.v1": "opt restart tracing",
    "metadata.v1": "bolt",
    "monitor.v1": "cgroups",
    "nri.v1": "nri",
    "runtime.v1": "linux",
    "runtime.v2": "task",
    "snapshotter.v1": "aufs blockfile btrfs devmapper native overlayfs zfs",
    "tracing.processor.v1": "otlp",
}


def plugin_names(data: Table) -> list[str]:
    return [name for key in ("plugins", *PLUGIN_LISTS) for name in data.get(key, [])]


def is_short(name: str) -> bool:
    return "." not in name


def is_version_1(data: Table) -> bool:
    return data.get("version") == 1 or any(map(is_short, plugin_names(data)))


def long_name(name: str) -> str:
    if not is_short(name):
        return name
    fallback = "service.v1" if name.endswith("-service") else "grpc.v1"
    kind = next((kind for kind, names in _KINDS.items() if name in names.split()), fallback)
    return f"io.containerd.{kind}.{name}"


def with_long_names(data: Table) -> Table:
    data = tables.merged(data)
    if "plugins" in data:
        data["plugins"] = tables.merged(*({long_name(name): table} for name, table in data["plugins"].items()))
    for key in PLUGIN_LISTS:
        if key in data:
            data[key] = [long_name(name) for name in data[key]]
    return data


def converted(config: Config) -> Config:
    """Return every file as version 2. Tables are renamed where they stand, so comments stay with their settings."""
    for source in config.sources:
        content = source.content or b""
        for name in filter(is_short, source.plugins):
            if long_name(name) not in source.plugins:
                content = toml_editor.rename(content, ("plugins", name), long_name(name), source.path)
        data = with_long_names(source.data)
        if data.get("version", 0) < 2 and (source is config.root or "version" in data):
            data["version"] = 2
        config = config.with_content(source.path, toml_editor.rewrite(content, data, source.path))
    return config
