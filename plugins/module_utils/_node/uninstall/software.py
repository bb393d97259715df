"""Remove a toolkit or driver that we installed. From one that we adopted, only our own settings go."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..driver import installed as driver_installed
from ..driver import leftovers, removal, settings
from ..driver import options as driver_options
from ..driver.file import delivery
from ..driver.packages import STACK as DRIVER
from ..driver.vgpu import guest
from ..gpu import daemons, extra_modules, legacy_hook, toolkit
from ..host import backups, own_files, records, systemd
from ..host.state import Record
from ..kernel import guards, nouveau
from ..packages import managers
from ..toolkit import config as toolkit_config
from ..toolkit import docker_programs, generated_files
from ..toolkit.install import STACK as TOOLKIT
from . import references

PACKAGE_FOLDERS = ("/usr", "/usr/bin", "/usr/lib", "/var/lib")


def plan_toolkit(allow_disruption: bool, undone: Collection[str]) -> Plan:
    """Plan to remove the toolkit. `undone` are the runtimes that will have lost our changes by then."""
    result, record = generated_files.plan_settle(), records.TOOLKIT.load() or {}
    going = [script for script in toolkit.HOMES if own_files.plan_remove(result, script)]
    files.require_writable(*map(os.path.dirname, going))
    result.extend(docker_programs.plan_remove_hook())
    for script in toolkit.HOMES:
        if files.read_bytes(toolkit.config_of(script)) is not None:
            result.add(f"remove {toolkit.config_of(script)}", partial(_remove_config, script))
    result.extend(toolkit_config.plan_undo())
    result.extend(TOOLKIT.plan("", pin=False))
    ours = [] if record.get("adopted") else record.get("packages", [])
    manager = managers.native()
    packages = manager.installed() if ours else {}
    installed = [name for name in ours if name in packages]
    package_files = managers.switcher().installed_files(installed) if installed else []
    references.refuse_named([*going, *package_files], undone)
    if installed:
        files.require_writable(*PACKAGE_FOLDERS)
        others = manager.dependents(installed)
        if others:
            raise Refused(
                f"Removing the container toolkit would also remove {', '.join(others)}. Nothing was changed. "
                "Remove those yourself, or take toolkit out of nvidia_uninstall_layers."
            )
        guards.before_changing_packages("Removing the container toolkit", allow_disruption)
        result.add(f"remove the container toolkit ({', '.join(installed)})", partial(_remove_packages, installed))
        result.add("remove the spec that the toolkit made", partial(generated_files.plan_remove_spec, package_files))
    elif toolkit.ctk() and result.steps:
        result.warnings.append("The container toolkit stays, since the collection did not install it.")
    result.then("delete the settings of the toolkit's packages", partial(manager.plan_purge, ours))
    result.then("put the toolkit's config back", partial(backups.plan_restore, backups.TOOLKIT))
    result.extend(managers.sources().plan_remove("toolkit"))
    result.extend(settings.TOOLKIT.plan_forget())
    if record:
        result.add("remove the packages that came along", leftovers.plan_unneeded if ours else Plan)
        records.TOOLKIT.plan_remove(result)
    return result


def _remove_packages(names: list[str]) -> None:
    with generated_files.removing():
        managers.native().remove(names)


def _remove_config(script: str) -> None:
    files.remove_with_empty_folder(toolkit.config_of(script))
    files.remove_if_empty(toolkit.HOMES[script])


def plan_driver(allow_disruption: bool) -> Plan:
    result, goes = guest.plan_remove_token(), removes_driver()
    staying = None if goes else driver_installed.find()
    files.require_writable(*(PACKAGE_FOLDERS if goes else ()))
    # The initramfs is rebuilt.
    files.require_writable(*(["/boot"] if goes or os.path.exists(nouveau.BLACKLIST) else []))
    result.extend(removal.plan_remove(allow_disruption, spare_edits=True) if goes else _plan_let_go(allow_disruption))
    # After the driver, whose removal stops and disables DCGM, and so needs its units.
    result.extend(driver_options.plan_undo(allow_disruption))
    if staying and result.steps:
        result.warnings.append(f"The {staying} stays, since the collection did not install it.")
    if staying and os.path.exists(nouveau.BLACKLIST):
        result.warnings.append("Our blacklist goes. Unless another names nouveau, it may take the GPUs at a boot.")
    result.extend(nouveau.plan_undo())
    result.extend(managers.sources().plan_remove("driver"))
    for kind in driver_installed.LICENSED:
        own_files.plan_remove(result, delivery.path(kind))
    result.then("put the driver's units and settings back", partial(backups.plan_restore, backups.DRIVER))
    # A driver that stays needs its fabric manager and its build tools, whoever installed them.
    return result if staying else result.then("remove the packages that came along", leftovers.plan_of_driver)


def plan_forget_packages(layers: Collection[str]) -> Plan:
    """Plan to remove the list of packages that came along, once neither the toolkit nor the driver needs it."""
    of_layer: dict[str, list[Record[Any]]] = {
        "toolkit": [records.TOOLKIT],
        "driver": [records.DCGM, records.DRIVER, records.VGPU_MANAGER, records.VGPU_GUEST],
    }
    staying = [record for layer, each in of_layer.items() if layer not in layers for record in each]
    result = Plan()
    if set(of_layer) & set(layers) and not any(record.load() for record in staying):
        records.PACKAGES.plan_remove(result)
    return result


def removes_driver() -> bool:
    """Return whether the driver is ours to remove. Adopting a driver records none of its packages."""
    found = None if driver_installed.other_owner() else driver_installed.find()
    if records.REMOVAL.load():
        return True
    if found is None:
        return False
    record = found.kind.record.load() or {}
    if found.kind in driver_installed.LICENSED or "package" in record:
        return "package" in record and record["version"] == found.version
    ours = {*record.get("packages", []), *(records.PACKAGES.load() or {}).get("packages", [])}
    return (
        "packages" in record
        and not record.get("adopted")
        and bool(ours & set(driver_installed.packages(found.version)))
    )


def _plan_let_go(allow_disruption: bool) -> Plan:
    result = DRIVER.plan("", pin=False)
    result.extend(extra_modules.plan_undo())
    if os.path.exists(daemons.PERSISTENCE_DROP_IN) and not own_files.is_anothers(daemons.PERSISTENCE_DROP_IN):
        legacy_hook.refuse_reload("Removing our settings of nvidia-persistenced", allow_disruption)
        remove = partial(files.remove_with_empty_folder, daemons.PERSISTENCE_DROP_IN)
        result.add(f"remove {daemons.PERSISTENCE_DROP_IN}", remove)
        result.add(daemons.RELOAD, partial(systemd.systemctl, "daemon-reload"))
    own_unit = daemons.plan_remove_own_unit()
    if own_unit.steps:
        legacy_hook.refuse_reload("Removing our unit for nvidia-persistenced", allow_disruption)
    result.extend(own_unit)
    for kind in driver_installed.KINDS:
        kind.record.plan_remove(result)
    return result
