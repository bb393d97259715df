"""Refuse configs that must be left alone, because containerd does not honour them or their owner rewrites them."""

from __future__ import annotations

import os
import re

from ...._core import files
from ...._core.errors import Refused
from ...formats import tables, toml_editor
from ...formats.tables import Path
from . import daemon
from .config import CRI_IMAGES, CRI_V2, CRI_V3, RUNTIMES, Config, Source, describe_all

# What version 3 still reads from the old CRI table.
_SERVER_KEYS = re.compile(r"disable_tcp_service|stream_.*|enable_tls_streaming|x509_key_pair_streaming")
_BANNER = re.compile(r"^#.*?(?:(?:generated|rendered) by (k3s|rke2)|(k0s)_managed=true)", re.I | re.M)
_OWNERS = {"k3s": "K3s", "rke2": "RKE2", "k0s": "k0s"}


def refuse_generated(path: str) -> None:
    owner = daemon.embedder_of(path)
    if not owner:
        banner = _BANNER.search((files.read_bytes(path) or b"")[:1024].decode("utf-8-sig", "replace"))
        siblings = files.listdir(os.path.dirname(path))
        if banner:
            owner = _OWNERS[(banner[1] or banner[2]).lower()]
        elif "config.toml.tmpl" in siblings or "config-v3.toml.tmpl" in siblings:
            owner = "K3s or RKE2"
    if owner:
        raise Refused(
            f"{owner} regenerates {path} at each start, so an edit would be lost. Add the handlers through {owner}; "
            "k3s_runtime does that for K3s and RKE2, and runtime_snippet says how for the others."
        )


def refuse_unreadable(config: Config) -> None:
    release = ".".join(map(str, config.release))
    highest = 3 if config.merges else 2
    for source in config.sources:
        if config.merges and (source.content or b"").startswith(toml_editor.BOM):
            raise Refused(
                f"{source.path} starts with a byte-order mark (BOM), which containerd {release} cannot read. "
                "Save it as UTF-8 without one."
            )
        if config.release < (2, 3) and source.data.get("version", 1) > highest:
            raise Refused(
                f"{source.path} is config version {source.data['version']}, and containerd {release} honours versions "
                f"up to {highest}. Upgrade containerd, or rewrite the file as version {highest}."
            )


def refuse_ignored_settings(config: Config) -> None:
    for source in config.sources:
        version = source.data.get("version", 1) if config.release >= (2, 3) else config.version
        ignored = _ignored(config, source, version)
        if ignored:
            stated = ", ".join(
                f"{item.path}: {item.data['version']}" for item in config.sources if "version" in item.data
            )
            raise Refused(
                f"containerd reads its config as version {version} ({stated}), so it ignores these settings of "
                f"{source.path}: {describe_all(ignored)}. Give all files one version, with that version's table names."
            )


def old_table_settings(source: Source) -> list[Path]:
    """Return the settings of a version 2 CRI table that version 3 keeps elsewhere."""
    table = tables.subtable(source.plugins, (CRI_V2,))
    return [(CRI_V2, *path) for path, _value in tables.leaves(table) if not _SERVER_KEYS.fullmatch(path[0])]


def shadowed_settings(config: Config) -> list[str]:
    """Return warnings about CRI tables that a later file replaces, as happens on 1.x."""
    if config.merges or not config.cri_sources:
        return []
    winner = config.cri_sources[0]
    in_force = config.cri_table(winner)
    warnings = []
    for source in config.sources:
        settings = tables.leaves(config.cri_table(source))
        lost = [path for path, value in settings if not tables.same(value, tables.get(in_force, path))]
        if lost:
            warnings.append(
                f"containerd 1.x takes its whole CRI table from {winner.path}, so these settings of {source.path} "
                f"have no effect: {describe_all(lost)}. Move them into that file if you want them."
            )
    return warnings


def _ignored(config: Config, source: Source, version: int) -> list[Path]:
    if not config.merges:
        return [(name,) for name in (CRI_V3, CRI_IMAGES) if tables.subtable(source.plugins, (name,))]
    if version >= 3:
        return old_table_settings(source)
    if config.release < (2, 3) and config.cri_path[1] == CRI_V3:
        return [path for path in old_table_settings(source) if tables.within(path[1:], RUNTIMES)]
    return []
