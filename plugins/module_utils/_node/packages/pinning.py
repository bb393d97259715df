"""Keep a set of packages at one version.

A hold stops upgrades of what is installed. With apt, a preference also makes dependencies, and packages installed
later, resolve to the same version.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..._core.plan import Plan
from ..host import own_files, state
from . import managers
from .apt import apt
from .base import Package, is_any, upstream

# Above every repository's priority, and below 1000, from which apt would downgrade a package unasked.
PRIORITY = 999


@dataclass(frozen=True)
class Stack:
    name: str
    """Also the name of its record, which lists the holds that are ours."""
    patterns: Sequence[str]

    @property
    def preferences_path(self) -> str:
        return f"/etc/apt/preferences.d/gpu-node-{self.name}"

    def plan_prefer(self, version: str) -> Plan:
        plan = Plan()
        if managers.native() is apt:
            text = apt.preference(self.patterns, version, PRIORITY)
            own_files.plan_write(plan, self.preferences_path, f"# Written by gpunode.provision.\n{text}")
        return plan

    def matches(self, name: str) -> bool:
        return is_any(name.lower(), self.patterns)

    def members(self, packages: dict[str, Package], version: str | None) -> list[Package]:
        return [each for each in packages.values() if upstream(each.version) == version and self.matches(each.name)]

    def record(self, **values: object) -> None:
        state.save(self.name, {**state.load(self.name), **values})

    def record_install(self, found: bool, **values: object) -> None:
        """What was there before our first install is somebody else's, even if we finish it or change its version."""
        record = state.load(self.name)
        self.record(**values, adopted=record.get("adopted", False) if "packages" in record else found)

    def plan(self, version: str, pin: bool, also: Sequence[Package] = ()) -> Plan:
        """`also` are held with the stack, whatever their versions."""
        manager, plan = managers.native(), Plan()
        packages, ours = manager.installed(), state.load(self.name).get("held", [])
        members = self.members(packages, version)
        obstacle = manager.why_no_holds("packages" not in state.load(self.name)) if pin and members else None
        if obstacle:
            plan.warnings.append(f"The {self.name} is not pinned, since {obstacle}.")
        elif pin and members:
            plan.extend(self.plan_prefer(version))
            loose = sorted({package.name for package in (*members, *also) if not package.held})
            if loose:
                plan.add("record the holds", partial(self.record, held=sorted({*ours, *loose})))
                plan.add(f"hold {', '.join(loose)} at {version}", partial(manager.hold, loose))
            return plan
        own_files.plan_remove(plan, self.preferences_path)
        held = [name for name in ours if name in packages and packages[name].held]
        if held:
            plan.add(f"release {', '.join(held)}", partial(manager.unhold, held))
        if ours:
            plan.add("forget the holds", partial(self.record, held=[]))
        return plan
