"""Take a driver off the node, or only its daemons, so that the node can serve another workload."""

from __future__ import annotations

import os
from functools import partial

from ..._core import commands, files
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..gpu import daemons, extra_modules, kmod, roots
from ..host import own_files, records
from ..kernel import compiler, guards, unload
from ..packages import managers
from . import installed
from .file import installer
from .installed import Driver
from .packages import STACK, unversioned_parts

# Their settings describe the site. Those of other packages, such as rules for modprobe, would upset the next driver.
KEEP_SETTINGS = ("nvidia-fabricmanager", "nvidia-imex")


def plan_remove(allow_disruption: bool, *, spare_edits: bool = False) -> Plan:
    """Remove whichever NVIDIA driver is installed. The container toolkit, the repository and the blacklist stay.

    `spare_edits` is for when no other driver follows, which an edited setting could upset.
    """
    owner = installed.other_owner()
    if owner:
        raise Refused(
            f"The driver in {owner[0]} belongs to {owner[1]}, and is not removed here. Have its owner take it off."
        )
    result, found = Plan(), installed.find()
    if found:
        uninstall = plan_uninstall(found)
        guards.before_changing_packages(f"Removing the {found}", allow_disruption)
        result.extend(unload.plan())
        records.REMOVAL.plan_save(result, {"version": found.version})
        result.extend(unload.plan_disable())
        result.extend(uninstall)
        result.add("check that the driver is gone", partial(_require_gone, found))
    # Apart from the removal, so that a run which was cut off between the two is finished.
    result.then("delete the settings of the driver's packages", partial(_plan_purge, spare_edits))
    # With precompiled modules the kernel was held too.
    result.then("release what was held with the driver", partial(STACK.plan, "", False))
    result.extend(extra_modules.plan_undo())
    result.extend(compiler.plan_undo())
    result.extend(daemons.plan_remove_own_unit())
    if os.path.lexists(daemons.PERSISTENCE_DROP_IN) and not own_files.is_anothers(daemons.PERSISTENCE_DROP_IN):
        remove = partial(files.remove_with_empty_folder, daemons.PERSISTENCE_DROP_IN)
        result.add(f"remove {daemons.PERSISTENCE_DROP_IN}", remove)
    for kind in installed.KINDS:
        kind.record.plan_remove(result)
    return result.then("finish the removal", plan_forget)


def plan_retire_daemons() -> Plan:
    """Plan to stop the daemons where all GPUs are passed through. They would fail at each boot, or keep a GPU bound."""
    result = unload.plan_disable()
    result.extend(extra_modules.plan_undo())
    result.extend(unload.plan_stop())
    return result


def plan_uninstall(found: Driver) -> Plan:
    result, names = Plan(), installed.packages(found.version)
    if names:
        manager = managers.native()
        names = sorted({*names, *(package.name for package in unversioned_parts(manager.installed()))})
        if others := ", ".join(manager.dependents(names)):
            raise Refused(
                f"Removing the {found} would also change packages that are not the driver's: {others}. "
                "The driver was left as it was. Remove those yourself, and run again."
            )
        result.add(f"remove the {found} ({', '.join(names)})", partial(manager.remove, names))
    uninstaller = commands.which("nvidia-uninstall")
    if uninstaller:
        result.add(f"run {uninstaller}", partial(_run_uninstaller, uninstaller))
    if not result.steps and _files_left(found):
        raise Refused(
            f"The {found} came from no package and has no nvidia-uninstall, so it cannot be removed here. "
            "Run its runfile with --uninstall, and run again."
        )
    return result


def _plan_purge(spare_edits: bool) -> Plan:
    manager, version = managers.native(), (records.REMOVAL.load() or {}).get("version")
    removed = manager.removed() if version else {}
    names = [package.name for package in (*STACK.members(removed, version), *unversioned_parts(removed))]
    going = [name for name in names if spare_edits or not name.startswith(KEEP_SETTINGS)]
    return manager.plan_purge(going, spare_edits=spare_edits)


def _run_uninstaller(uninstaller: str) -> None:
    # A package that wraps a runfile has run it already.
    if os.path.exists(uninstaller):
        with installer.work_folder() as folder:
            commands.run([uninstaller, "--silent"], timeout=1800, env={"TMPDIR": folder})


def _files_left(found: Driver) -> str | None:
    if os.path.exists(found.kind.program):
        return found.kind.program
    return roots.DriverRoot().library(roots.NVML) or ("its kernel module" if kmod.on_disk() else None)


def _require_gone(found: Driver) -> None:
    # Any client of NVML may have loaded them again in the meantime.
    unload.remove_modules()
    left = _files_left(found)
    if left:
        raise Failed(f"The {found} was uninstalled, but {left} is still there. Remove it, and run again.")


def plan_forget() -> Plan:
    """Plan to drop the record of a removal, also when a driver was set up after one that was cut off."""
    result = Plan()
    records.REMOVAL.plan_remove(result)
    return result
