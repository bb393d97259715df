"""Take off the packages that our installs brought along, as far as nothing else has come to need them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from ..._core.plan import Plan
from ..gpu import roots
from ..host import state
from ..kernel import dkms
from ..packages import managers, recipes
from ..packages.apt import apt
from ..packages.base import ADDED
from .packages import STACK

# The node may be running a kernel that came with its headers.
KERNELS = ("linux-image-", "linux-modules-")


def plan_of_driver() -> Plan:
    """With the driver go its build tools, which we asked for by name, so that they would stay."""
    record, present = state.load(ADDED), managers.native().installed()
    result, others = Plan(), dkms.other_modules()
    if record and others:
        return Plan(warnings=[f"DKMS and the build tools stay, since they also build {', '.join(others)}."])
    named = [name for name in record.get("named", []) if name not in recipes.TOOLKIT_PACKAGES]
    loosen = [name for name in named if name in present and not name.startswith(KERNELS)]
    if loosen:
        result.add(f"let {', '.join(loosen)} go once nothing needs them", partial(_loosen, loosen))
    return result.then("remove what came along", plan_unneeded)


def plan_purge(names: Collection[str]) -> Plan:
    """Delete the settings of those that were removed, except where somebody has edited them."""
    result, removed = Plan(), sorted(set(names) & set(apt.removed()))
    edited = apt.edited_settings(removed)
    result.warnings += [f"{path} stays, since it was edited." for paths in edited.values() for path in paths]
    unedited = [name for name in removed if name not in edited]
    if unedited:
        result.add(f"purge {', '.join(unedited)}", partial(apt.purge, unedited))
    return result


def _loosen(names: Sequence[str]) -> None:
    managers.native().loosen(names)
    record = state.load(ADDED)
    state.save(ADDED, {**record, "named": [name for name in record["named"] if name not in names]})


def plan_unneeded() -> Plan:
    result, manager, ours = Plan(), managers.native(), state.load(ADDED).get("packages", [])
    if not ours:
        return result
    names = [name for name in manager.unneeded() if name in ours and not name.startswith(KERNELS)]
    # A driver whose metapackage is gone is unneeded too, and that goes only with its own checks.
    driver = STACK.members(manager.installed(), roots.DriverRoot().library_version)
    if set(names) & {package.name for package in driver}:
        names = []
    # Somebody else's package can be unneeded too, and depend on one of these.
    if names and not manager.dependents(names):
        result.add(f"remove {', '.join(names)}", partial(manager.remove, names))
    return result.then("delete their settings", partial(plan_purge, ours))
