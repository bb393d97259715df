"""Store the driver's and the toolkit's settings between runs, and read them from a node that has no record."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from ..._core import files, system
from ..._core.plan import Plan
from ..gpu import roots, services, toolkit
from ..host import backups, records, systemd
from ..host.record_types import Software
from ..host.stored_settings import StoredSettings, Values
from ..packages import managers, platforms, recipes
from ..packages.pinning import Stack
from ..packages.repository import Repository
from . import nvidia_role, selection
from . import packages as driver_packages
from .file import delivery

_REPOSITORY = {"add_repository": True, "repo_key": None, "repo_key_fingerprint": None, "pin": True}
DRIVER = StoredSettings(
    records.DRIVER_SETTINGS,
    {
        **_REPOSITORY,
        "repo_url": "https://developer.download.nvidia.com/compute/cuda/repos",
        "source": "auto",
        "packages": [],
        "companion_packages": {},
        "epel_package": None,
        "persistence_mode": True,
        "secure_boot_check": True,
    },
)
TOOLKIT = StoredSettings(
    records.TOOLKIT_SETTINGS, {**_REPOSITORY, "repo_url": "https://nvidia.github.io/libnvidia-container"}
)
_NAMES = {DRIVER.record: "driver", TOOLKIT.record: "toolkit"}
# How many folders lie between a repository's base and its packages.
_DEPTHS = {"driver": 2, "toolkit": 3}
_NVIDIAS_KEYS = {fingerprint for _file, fingerprint in (*platforms.SYSTEMS.values(), platforms.TOOLKIT_KEY)}


def of_driver(given: dict[str, Any]) -> Values:
    """Return a module's arguments, with those that it left out as previous runs had them."""
    given = {**given, **nvidia_role.options(given, platforms.this_node()), "family_options": {}}
    if given["companion_packages"] is not None:
        given["companion_packages"] = {part: names for part, names in given["companion_packages"].items() if names}
    if given["source"] is None and delivery.is_given(given):
        given["source"] = "auto"
    if given["module_file"] is None:
        given["module_file"] = (records.MODULE_PARAMS.load() or {}).get("file")
    return _checked(DRIVER, {**given, **DRIVER.complete(given, partial(_observe_driver, given))}, given)


def of_toolkit(given: dict[str, Any]) -> Values:
    """Return the module's arguments, with those that it left out as previous runs had them."""
    return _checked(TOOLKIT, {**given, **TOOLKIT.complete(given, partial(_observe_toolkit, given))}, given)


def plan_record(choices: StoredSettings, values: Values) -> Plan:
    """Plan the record. A URL with a query may be signed, so it is left out; for a key, the node's copy stands in."""
    values = dict(values)
    if "?" in (values["repo_key"] or ""):
        values["repo_key"] = managers.sources().key_path(_NAMES[choices.record])
    for name in ("epel_package", "repo_url"):
        if "?" in (values.get(name) or ""):
            values[name] = choices.defaults[name]
    return choices.plan(values)


def _checked(choices: StoredSettings, values: Values, given: dict[str, Any]) -> Values:
    """Refuse a URL with a password even where nothing is downloaded, since it would be recorded."""
    name, stored = _NAMES[choices.record], choices.load() or {}
    moved = any(given[key] and given[key] != stored.get(key) for key in ("repo_url", "repo_key_fingerprint"))
    if moved and given["repo_key"] is None and values["repo_key"] == managers.sources().key_path(name):
        # The node's copy of the key is that of the repository which is being left.
        values["repo_key"] = None
    Repository.of(name, values["repo_url"], "", values["repo_key"] or "key", values["repo_key_fingerprint"])
    return values


def _observe_driver(given: dict[str, Any]) -> Values:
    version, record = roots.DriverRoot().library_version, driver_packages.STACK.recorded()
    if system.IS_COS or not managers.exists():
        return {}
    found = _observe_repository(DRIVER, given)
    if version is None:
        return found
    # The spec tells that a run got past the driver, and the trace that it did not just find the driver there.
    was_set_up = bool(records.CDI.load()) and _driver_role_left_a_trace(record)
    from_nvidia = record.get("source") == recipes.NVIDIA and "packages" in record
    if from_nvidia and not found and not given["repo_url"]:
        found["add_repository"] = _is_listed_by_others("driver", DRIVER.defaults["repo_url"])
    # An install begins with the preference, if there is one, which only a finished run without a pin removes.
    finished = was_set_up or ("packages" in record and managers.backend().has_preferences)
    if finished and _was_left_loose(driver_packages.STACK, version):
        found["pin"] = False
    if was_set_up and systemd.booted() and not services.starts_at_boot(services.PERSISTENCED):
        found["persistence_mode"] = False
    return {**found, "packages": _own_packages(record)}


def _driver_role_left_a_trace(record: Software) -> bool:
    """Return whether the role has run. Adopting with no pin and no daemon leaves no trace, so the defaults apply."""
    is_preferred = managers.native().has_preference(driver_packages.STACK.name)
    return bool(record) or is_preferred or backups.has_enabled(backups.DRIVER, services.PERSISTENCED)


def _observe_toolkit(given: dict[str, Any]) -> Values:
    if system.IS_COS or not managers.exists():
        return {}
    found, stack = _observe_repository(TOOLKIT, given), Stack(records.TOOLKIT, recipes.TOOLKIT_PACKAGES)
    # The wrapper is the last thing that a run writes.
    version = toolkit.version() if os.path.exists(toolkit.WRAPPER_CONFIG) else None
    if version and "packages" in stack.recorded() and not found and not given["repo_url"]:
        found["add_repository"] = _is_listed_by_others("toolkit", TOOLKIT.defaults["repo_url"])
    if version and _was_left_loose(stack, version):
        found["pin"] = False
    return found


def _observe_repository(choices: StoredSettings, given: dict[str, Any]) -> Values:
    name, sources = _NAMES[choices.record], managers.sources()
    url, fingerprint = sources.entry(name)
    if url is None:
        return {}
    base = url.rsplit("/", _DEPTHS[name])[0]
    found = {"repo_url": base, "repo_key_fingerprint": None if fingerprint in _NVIDIAS_KEYS else fingerprint}
    # Where a mirror's key came from is not known.
    if base != choices.defaults["repo_url"] and not given["repo_url"] and files.peek(sources.key_path(name)):
        found["repo_key"] = sources.key_path(name)
    return found


def _is_listed_by_others(name: str, base: str) -> bool:
    """Return whether NVIDIA's repository is listed. If nobody lists it, our install was told to do without it."""
    platform = platforms.this_node()
    if platform.machine not in platforms.MACHINES:
        return True
    suffix = managers.backend().file_format.suffix
    folder = platform.driver_folder if name == "driver" else platform.toolkit_folder(suffix)
    return managers.sources().listed_by_others(Repository.of(name, base, folder, "key", None))


def _was_left_loose(stack: Stack, version: str) -> bool:
    """Return whether a run that could have pinned these packages has not."""
    manager, record = managers.native(), stack.recorded()
    if record.get("held") or manager.has_preference(stack.name) or manager.why_no_holds("packages" not in record):
        return False
    packages = manager.installed()
    precompiled = any(each.name.startswith("linux-") for each in driver_packages.unversioned_parts(packages))
    if stack == driver_packages.STACK and precompiled and not record:
        return False
    return not all(each.held for each in stack.members(packages, version))


def _own_packages(record: Software) -> list[str]:
    """Return the names that were installed in place of the usual ones, in the form that suits any branch."""
    names, platform, release = record.get("packages"), platforms.this_node(), os.uname().release
    if not names or record.get("source") not in (recipes.NVIDIA, recipes.DISTRIBUTION):
        return []
    branch = selection.branch_of(str(record["version"]))
    usual = platform.recipes(record["source"])
    firsts = (each[0] for recipe in usual for each in (recipe.open, recipe.proprietary) if each)
    if names[0] in (recipes.expand(first, branch, release) for first in firsts):
        return []
    own = (name for name in names if "fabric" not in name and "fmdrv" not in name)
    return [name.replace(release, "{kernel}").replace(f"-{branch}", "-{branch}") for name in own]
