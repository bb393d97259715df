"""Set, in the toolkit's config.toml, how a container may ask for a GPU and where the driver is."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any, Union

from ..._core import files, system
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..formats import toml_editor
from ..gpu import roots, toolkit
from ..host import backups, records
from ..host.record_types import ToolkitConfig
from ..runtimes import allocation
from ..runtimes.plugin_settings import CDI_PREFIX, refuse_strict_envvar

Settings = dict[str, Union[bool, str, list[str], None]]
"""The keys are dotted names, and None takes a setting out."""

DRIVER_ROOT = "nvidia-container-cli.root"
MODE = "nvidia-container-runtime.mode"
USUAL = {DRIVER_ROOT: "/", MODE: "auto"}
DEFAULTS: Settings = {**toolkit.SWITCHES, toolkit.PREFIXES: [CDI_PREFIX]}


def switches(strategy: str, strict: bool | None) -> Settings:
    """Return how a GPU may be asked for. Mounts stay on, since pods that got their GPU that way would not restart."""
    refuse_strict_envvar(strategy, strict)
    wanted: Settings = {toolkit.ACCEPT_MOUNTS: True} if strategy == "volume-mounts" else {}
    return wanted if strict is None else {**wanted, toolkit.ACCEPT_VARIABLE: not strict}


def driver_root(given: str | None) -> Settings:
    """Return what the handler nvidia needs for a driver outside /. The user's own entries outrank what is found.

    It has one setting for the driver's files and its device nodes. Where those are apart, it has to read the spec.
    """
    root = roots.find(given)
    # The GPU Operator's root is empty while its pod is down, which is no move.
    if system.IS_COS or not root.library(roots.NVML):
        return {}
    needed: Settings = {} if root.path == "/" else {DRIVER_ROOT: root.path} if root.dev_root != "/" else {MODE: "cdi"}
    config = toolkit.parse_config(files.read_bytes(toolkit.CONFIG) or b"")
    before = _recorded()["before"]
    restored = {name: before[name] or usual for name, usual in USUAL.items() if name in before}
    free = {name for name, usual in USUAL.items() if given or name in before or _get(config, name) in (None, "", usual)}
    return {**restored, **{name: value for name, value in needed.items() if name in free}}


def _get(config: dict[str, Any], name: str) -> Any:
    *tables, key = name.split(".")
    for table in tables:
        config = config.get(table, {})
        if not isinstance(config, dict):
            raise Refused(f"{table} in {toolkit.CONFIG} is not a table. Fix it.")
    return config.get(key)


def current(name: str) -> Any:
    return _get(toolkit.parse_config(files.read_bytes(toolkit.CONFIG) or b""), name)


def as_before(config: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return a config in which these settings have the values from before we changed them.

    Each is set, to its default if need be, so that the result is the same before that change and after it.
    """
    before = _recorded()["before"]
    values = {name: before[name] if name in before else _get(config, name) for name in names}
    _put(config, {name: DEFAULTS[name] if value is None else value for name, value in values.items()})
    return config


def _put(config: dict[str, Any], settings: Settings) -> None:
    for name, value in settings.items():
        *tables, key = name.split(".")
        inner = config
        for table in tables:
            inner = inner.setdefault(table, {})
        if value is None:
            del inner[key]
        else:
            inner[key] = value


def edit(config: bytes, wanted: Settings) -> tuple[bytes, dict[str, Any]]:
    """Return the file with these settings, and the previous value of each one that had to change."""
    found = toolkit.parse_config(config)
    in_force = {**DEFAULTS, **{name: _get(found, name) for name in wanted if _get(found, name) is not None}}
    changes = {
        name: value
        for name, value in wanted.items()
        if (_get(found, name) if value is None else in_force.get(name)) != value
    }
    if not changes:
        return config, {}
    before = {name: _get(found, name) for name in changes}
    _put(found, changes)
    return toml_editor.rewrite(config, found, toolkit.CONFIG), before


def plan(wanted: Settings) -> tuple[Plan, bytes]:
    """Return the plan, and the file as it will be."""
    result = Plan()
    config, before = edit(files.read_bytes(toolkit.CONFIG) or b"", wanted)
    # Strictness is recorded even where the file agrees already, so that a later run knows the user's choice.
    noted = {**before, **{name: current(name) for name in wanted if name == toolkit.ACCEPT_VARIABLE}}
    if noted:
        known = _recorded()
        ours = {**known["ours"], **{name: wanted[name] for name in noted}}
        records.TOOLKIT_CONFIG.plan_save(result, {"before": {**noted, **known["before"]}, "ours": ours})
    if before:
        write = partial(backups.write, backups.TOOLKIT, toolkit.CONFIG, config)
        result.add(f"set {' and '.join(before)} in {toolkit.CONFIG}", write)
    if wanted.get(toolkit.ACCEPT_MOUNTS):
        result.warnings.append("With volume-mounts, a pod that may use hostPath volumes can take any GPU.")
    if wanted.get(toolkit.ACCEPT_VARIABLE) and allocation.has_kubelet():
        result.warnings.append("With gpu_strict_allocation=false, a pod with an NVIDIA runtime class can take any GPU.")
    return result, config


def plan_undo() -> Plan:
    """Plan to reset each setting that is still ours, in a file that cannot be restored as a whole."""
    result, old, record = Plan(), files.read_bytes(toolkit.CONFIG), records.TOOLKIT_CONFIG.load()
    if old is not None and record and not backups.can_restore(backups.TOOLKIT, toolkit.CONFIG):
        now = toolkit.parse_config(old)
        still_ours = [name for name, value in record["ours"].items() if _get(now, name) == value]
        config, changed = edit(old, {name: record["before"].get(name) for name in still_ours})
        if changed:
            write = partial(files.write, toolkit.CONFIG, config)
            result.add(f"reset {' and '.join(changed)} in {toolkit.CONFIG}", write)
    records.TOOLKIT_CONFIG.plan_remove(result)
    return result


def _recorded() -> ToolkitConfig:
    return records.TOOLKIT_CONFIG.load() or {"before": {}, "ours": {}}
