"""Read the settings of Docker that matter to GPUs, from its file and flags or from the running daemon."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...._core import versions
from ...._core.errors import Refused
from ...cdi.schema import SPEC_DIRS
from .. import paths
from ..service import options

FIRST_WITH_CDI = (25,)
CDI_BY_DEFAULT = (28, 2)
STOCK = "runc"
# The flag that stands for each key. dockerd takes one or the other.
FLAGS = {
    "runtimes": "add-runtime",
    "default-runtime": "default-runtime",
    "features": "feature",
    "cdi-spec-dirs": "cdi-spec-dir",
}
_TYPES = {"runtimes": dict, "default-runtime": str, "features": dict, "cdi-spec-dirs": list, "hosts": list}
_WORDS = {dict: "an object", str: "a string", list: "a list of strings"}


@dataclass(frozen=True)
class Settings:
    runtimes: dict[str, str]
    """Each name has its program, or an empty string if it names a shim instead."""
    default_runtime: str
    spec_dirs: list[str]
    """This is empty where Docker resolves no CDI devices."""


def check_types(data: dict[str, Any], name: str) -> None:
    for key, kind in _TYPES.items():
        value = data.get(key)
        items = value if isinstance(value, list) else []
        if value is not None and not (isinstance(value, kind) and all(isinstance(item, str) for item in items)):
            raise Refused(f'"{key}" in {name} must be {_WORDS[kind]}. Fix it and run again.')
    for key in data:
        if key not in _TYPES and key.lower() in _TYPES:
            raise Refused(f'{name} has "{key}", which dockerd knows only as "{key.lower()}". Fix it and run again.')


def configured(data: dict[str, Any], arguments: list[str], version: str) -> Settings:
    """Return what a daemon that starts with this file and these arguments runs with."""
    runtimes = {name: program_of(entry) for name, entry in (data.get("runtimes") or {}).items()}
    runtimes.update(flag.partition("=")[::2] for flag in options(arguments, FLAGS["runtimes"]))
    default = [data.get("default-runtime"), *options(arguments, FLAGS["default-runtime"])][-1]
    switch = cdi_switch(data, arguments)
    enabled = versions.key(version) >= (CDI_BY_DEFAULT if switch is None else FIRST_WITH_CDI) and switch is not False
    spec_dirs = list(filter(None, stated_spec_dirs(data, arguments)))
    return Settings(runtimes, default or STOCK, spec_dirs if enabled else [])


def stated_spec_dirs(data: dict[str, Any], arguments: list[str]) -> list[str]:
    """Return the spec folders, whether or not CDI is on."""
    folders = options(arguments, FLAGS["cdi-spec-dirs"]) or data.get("cdi-spec-dirs")
    return list(SPEC_DIRS if folders is None else folders)


def cdi_switch(data: dict[str, Any], arguments: list[str]) -> bool | None:
    """Return features.cdi, or None where nobody has set it."""
    for name, _equals, value in (flag.partition("=") for flag in options(arguments, FLAGS["features"])):
        if name == "cdi":
            return value.lower() not in ("0", "f", "false")
    switch = (data.get("features") or {}).get("cdi")
    return None if switch is None else bool(switch)


def live_restore(data: dict[str, Any], arguments: list[str]) -> bool:
    """Return whether a daemon that starts with these takes over running containers. Otherwise it stops them."""
    for name, _equals, value in (word.partition("=") for word in reversed(arguments)):
        if name == "--live-restore":
            return value.lower() not in ("0", "f", "false")
    return data.get("live-restore") is True


def running(info: dict[str, Any]) -> Settings:
    """Return the settings from the answer to /info."""
    runtimes = {name: program_of(entry) for name, entry in (info.get("Runtimes") or {}).items()}
    return Settings(runtimes, info.get("DefaultRuntime") or STOCK, info.get("CDISpecDirs") or [])


def program_of(entry: object) -> str:
    """Return the path of a runtime's entry. Go matches the names of fields in any letter case."""
    pairs = entry.items() if isinstance(entry, dict) else ()
    return next((value for key, value in pairs if key.lower() == "path" and isinstance(value, str)), "")


def pick(settings: Settings, names: list[str], keys: list[str]) -> dict[str, Any]:
    """Return the part that a run answers for, as plain data with real paths. dockerd resolves links from 29.2."""
    return {
        "runtimes": {name: paths.real(settings.runtimes.get(name)) for name in names},
        **{key: paths.real(getattr(settings, key)) for key in keys},
    }
