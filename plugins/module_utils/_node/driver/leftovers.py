"""Take off the packages that our installs brought along, as far as nothing else has come to need them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..._core.plan import Plan
from ..gpu import roots
from ..host import records
from ..kernel import dkms
from ..packages import base, managers, recipes
from .packages import STACK

# The node may be running a kernel that came with its headers.
KERNELS = ("linux-image-", "linux-modules-")


def plan_of_driver() -> Plan:
    """Plan to remove what came with the driver, also its build tools, which would stay since we named them."""
    result, present, others = Plan(), managers.native().installed(), dkms.other_modules()
    if records.PACKAGES.load() and others:
        return Plan(warnings=[f"DKMS and the build tools stay, since they also build {', '.join(others)}."])
    named = [name for name in base.added_by_name() if name not in recipes.TOOLKIT_PACKAGES]
    tools = [name for name in named if name in present and not name.startswith(KERNELS)]
    if tools:
        result.add(f"let {', '.join(tools)} go once nothing needs them", partial(_mark_automatic, tools))
    return result.then("remove what came along", plan_unneeded)


def _mark_automatic(names: Sequence[str]) -> None:
    managers.native().mark_automatic(names)
    named = [name for name in base.added_by_name() if name not in names]
    records.PACKAGES.save({**(records.PACKAGES.load() or {}), "named": named})


def plan_unneeded() -> Plan:
    result, manager, ours = Plan(), managers.native(), base.added()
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
    return result.then("delete their settings", partial(manager.plan_purge, ours))
