"""Edit a config in memory: turn CRI on, state its version, keep our drop-in in step, and add the handlers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...._core.errors import Refused
from ...formats import tables
from ...formats.tables import Table
from ..containerd_shared import checks, handlers
from ..containerd_shared.config import CRI_IDS, CRI_IMAGES, CRI_V2, CRI_V3, Config
from ..containerd_shared.handlers import Claims
from ..request import Request
from ..stored import DROP_IN_HEADER
from . import legacy


@dataclass(frozen=True)
class Prepared:
    config: Config
    on_purpose: bool
    """Settings beyond the handlers are meant to take effect, as when CRI is enabled."""


@dataclass(frozen=True)
class Edit:
    config: Config
    claims: Claims
    method: str


def prepare(found: Config, request: Request) -> Prepared:
    # Our own drop-in must never be the reason for a refusal, so the checks do not see it.
    ours = found.content(found.drop_in)
    config = unchanged = found if ours is None else found.with_content(found.drop_in, b"")
    checks.refuse_unreadable(config)
    config = _converted(_cri_enabled(config, request), request)
    on_purpose = config is not unchanged
    config = _versioned(config)
    checks.refuse_ignored_settings(config)
    if ours is not None:
        config = _drop_in_updated(config, ours)
        on_purpose = on_purpose or config.content(config.drop_in) != ours or not found.loads(found.drop_in)
    return Prepared(config, on_purpose)


def add_handlers(config: Config, request: Request, claims: Claims) -> Edit:
    """Put what a prepared config lacks into our drop-in where that takes effect, and else into its CRI table."""
    wanted, stale, claims = handlers.needs(config, request, claims)
    if not wanted:
        return Edit(config, claims, "none")
    target = config.cri_sources[-1].path if config.cri_sources else config.root.path
    began_in_place = claims.target != config.drop_in and any(
        name in handlers.declared_in(config) for name in claims.keys
    )
    if config.merges and not (claims.target and began_in_place):
        trial = _with_drop_in(config)
        if not _overridden(trial, wanted):
            config, target = trial, config.drop_in
    data = config.data(target)
    for path in stale:
        tables.drop(data, config.cri_path + path)
    for path, value in tables.leaves(wanted):
        tables.put(data, config.cri_path + path, value)
    method = "drop-in" if target == config.drop_in else "in-place"
    return Edit(config.with_data(target, data), replace(claims, target=target), method)


def _with_drop_in(config: Config) -> Config:
    if config.content(config.drop_in) is None:
        config = config.with_content(config.drop_in, DROP_IN_HEADER + f"version = {config.version}\n".encode())
    return _importing_drop_in(config)


def _overridden(config: Config, wanted: Table) -> bool:
    """Return whether a file that loads after the drop-in would undo a part of it."""
    position = [source.path for source in config.sources].index(config.drop_in)
    later = config.cri_table(*config.sources[position + 1 :])
    return any(tables.get(later, path) not in (None, value) for path, value in tables.leaves(wanted))


def _importing_drop_in(config: Config) -> Config:
    """Have the root file import the drop-in. That must exist in `config`, or no pattern would match it."""
    if config.loads(config.drop_in):
        return config
    root = config.data(config.root.path)
    return config.with_data(config.root.path, {**root, "imports": [*root.get("imports", []), config.drop_in_import]})


def _cri_enabled(config: Config, request: Request) -> Config:
    for source in config.sources:
        disabled = source.data.get("disabled_plugins", [])
        others = [name for name in disabled if name not in CRI_IDS]
        if others == disabled:
            continue
        if not request.enable_cri:
            raise Refused(
                f"CRI is disabled by `disabled_plugins` in {source.path}, and handlers are a part of CRI. If this "
                "node is meant for Kubernetes, run again with enable_cri=true (nvidia_runtime_enable_cri)."
            )
        config = config.with_data(source.path, {**source.data, "disabled_plugins": others})
    return config


def _converted(config: Config, request: Request) -> Config:
    for source in config.sources:
        names = legacy.plugin_names(source.data)
        if config.merges:
            unstated = config.version == 1 and checks.old_table_settings(source)
            cause = "containerd 2 needs version 2 or later, and can ignore the CRI settings of older files"
            needed = legacy.is_version_1(source.data) or bool(unstated)
        else:
            cause = "containerd honours short plugin names only in version 1, and long ones only in version 2"
            needed = any(legacy.is_short(name) != (config.version == 1) for name in names)
        if not needed:
            continue
        if not request.convert_version_1:
            raise Refused(
                f"{source.path} is written, or read, as config version 1: {cause}. Converting it makes all its "
                "settings take effect. To do so, run again with convert_version_1=true "
                "(nvidia_runtime_convert_version_1)."
            )
        return legacy.converted(config)
    return config


def _versioned(config: Config) -> Config:
    """State the version where the root file does not, unless it relies on being version 1."""
    if config.root.data.get("version") or any(legacy.is_version_1(source.data) for source in config.sources):
        return config
    new_style = config.merges and any(name in item.plugins for item in config.sources for name in (CRI_V3, CRI_IMAGES))
    version = config.version if config.version > 1 else 3 if new_style else 2
    return config.with_data(config.root.path, {**config.root.data, "version": version})


def _drop_in_updated(config: Config, content: bytes) -> Config:
    """Follow a change of the config's version. After a downgrade to 1.x the drop-in would hide the CRI table."""
    if not config.merges:
        return config.with_content(config.drop_in, None)
    version, cri_path = config.version, config.cri_path
    config = config.with_content(config.drop_in, content)
    data = config.data(config.drop_in)
    plugins = tables.subtable(data, ("plugins",))
    tables.put(data, cri_path, tables.merged(plugins.pop(CRI_V2, {}), plugins.pop(CRI_V3, {})))
    return _importing_drop_in(config.with_data(config.drop_in, {**data, "version": version}))
