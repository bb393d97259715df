"""Take a driver off the node, or only its daemons, so that the node can serve another workload."""

from __future__ import annotations

import os
from functools import partial

from ..._core import commands, files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..gpu import daemons, extra_modules, kmod, roots
from ..host import own_files, state
from ..kernel import compiler, guards, unload
from ..packages import managers
from ..packages.apt import apt
from . import installed, leftovers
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
        raise GpuError(
            f"The driver in {owner[0]} belongs to {owner[1]}, and is not removed here. Have its owner take it off."
        )
    result, found = Plan(), installed.find()
    if found:
        uninstall = plan_uninstall(found)
        guards.before_changing_packages(f"Removing the {found}", allow_disruption)
        result.extend(unload.plan())
        own_files.plan_write(result, state.path(installed.REMOVAL_RECORD), state.render({"version": found.version}))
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
        result.add(
            f"remove {daemons.PERSISTENCE_DROP_IN}",
            partial(files.remove_with_empty_folder, daemons.PERSISTENCE_DROP_IN),
        )
    for kind in installed.KINDS:
        own_files.plan_remove(result, state.path(kind.record))
    return result.then("finish the removal", plan_forget)


def plan_retire_daemons() -> Plan:
    """For a node whose GPUs are all passed through, where they would fail at each boot, or keep a GPU bound."""
    result = unload.plan_disable()
    result.extend(extra_modules.plan_undo())
    result.extend(unload.plan_stop())
    return result


def plan_uninstall(found: Driver) -> Plan:
    result, names = Plan(), installed.packages(found.version)
    if names:
        manager = managers.native()
        names = sorted({*names, *(package.name for package in unversioned_parts(manager.installed()))})
        _refuse_dependents(found, ", ".join(manager.dependents(names)))
        result.add(f"remove {', '.join(names)}", partial(manager.remove, names))
    uninstaller = commands.which("nvidia-uninstall")
    if uninstaller:
        result.add(f"run {uninstaller}", partial(_run_uninstaller, uninstaller))
    if not result.steps and _files_left(found):
        raise GpuError(
            f"The {found} came from no package and has no nvidia-uninstall, so it cannot be removed here. "
            "Run its runfile with --uninstall, and run again."
        )
    return result


def _refuse_dependents(found: Driver, others: str) -> None:
    if others:
        raise GpuError(
            f"Removing the {found} would also change packages that are not the driver's: {others}. "
            "The driver was left as it was. Remove those yourself, and run again."
        )


def _plan_purge(spare_edits: bool) -> Plan:
    """Only dpkg keeps them. rpm deletes them with their package, and renames those that were edited."""
    result, version = Plan(), state.load(installed.REMOVAL_RECORD).get("version")
    removed = apt.removed() if version else {}
    names = {package.name for package in STACK.members(removed, version)}
    names.update(package.name for package in unversioned_parts(removed))
    if spare_edits:
        return leftovers.plan_purge(names)
    unwanted = sorted(name for name in names if not name.startswith(KEEP_SETTINGS))
    if unwanted:
        result.add(f"purge {', '.join(unwanted)}", partial(apt.purge, unwanted))
    return result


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
        raise GpuError(f"The {found} was uninstalled, but {left} is still there. Remove it, and run again.")


def plan_forget() -> Plan:
    """Also for when a driver was set up after a removal that was cut off."""
    result = Plan()
    own_files.plan_remove(result, state.path(installed.REMOVAL_RECORD))
    return result
