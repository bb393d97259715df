"""Keep a set of packages at one version.

A hold stops upgrades of what is installed. With apt, a preference also makes dependencies, and packages installed
later, resolve to the same version.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..._core.plan import Plan
from ..host.record_types import Software
from ..host.state import Record
from . import managers
from .base import Package, is_any, upstream


@dataclass(frozen=True)
class Stack:
    record: Record[Software]
    """It tells what we installed, and which holds are ours."""
    patterns: Sequence[str]

    @property
    def name(self) -> str:
        return self.record.name

    def recorded(self) -> Software:
        return self.record.load() or {}

    def update_record(self, values: Software) -> None:
        self.record.save({**self.recorded(), **values})

    def record_install(self, found: bool, values: Software) -> None:
        """Record an install. What was there before our first is somebody else's, even if we finish or change it."""
        record = self.recorded()
        self.update_record({**values, "adopted": record.get("adopted", False) if "packages" in record else found})

    def matches(self, name: str) -> bool:
        return is_any(name.lower(), self.patterns)

    def members(self, packages: dict[str, Package], version: str | None) -> list[Package]:
        return [each for each in packages.values() if upstream(each.version) == version and self.matches(each.name)]

    def plan_prefer(self, version: str | None) -> Plan:
        return managers.native().plan_prefer(self.name, self.patterns, version)

    def details(self, version: str | None, pin: bool, *, installs: bool) -> list[str]:
        """Return what --diff says of a pin that cannot be planned yet. `installs` is true if we bring the packages."""
        if not pin:
            return []
        manager = managers.native()
        if obstacle := manager.why_no_holds(not installs and "packages" not in self.recorded()):
            return [f"pin nothing, since {obstacle}"]
        return [f"pin the {self.name}'s packages at {version or 'their version'}, {manager.how_pinned(self.name)}"]

    def plan(self, version: str, pin: bool, also: Sequence[Package] = ()) -> Plan:
        """Plan to pin the stack or to release it. `also` are held with it, whatever their versions."""
        manager, plan, record = managers.native(), Plan(), self.recorded()
        packages, ours = manager.installed(), record.get("held", [])
        members = self.members(packages, version)
        obstacle = manager.why_no_holds("packages" not in record) if pin and members else None
        if obstacle:
            plan.warnings.append(f"The {self.name} is not pinned, since {obstacle}.")
        elif pin and members:
            plan.extend(self.plan_prefer(version))
            loose = sorted({package.name for package in (*members, *also) if not package.held})
            if loose:
                plan.add("record the holds", lambda: self.update_record({"held": sorted({*ours, *loose})}))
                details = [f"hold {', '.join(loose)}"]
                plan.add(f"pin the {self.name} at {version}", partial(manager.hold, loose), details=details)
            return plan
        plan.extend(self.plan_prefer(None))
        held = [name for name in ours if name in packages and packages[name].held]
        if held:
            plan.add(f"unpin the {self.name}", partial(manager.unhold, held), details=[f"release {', '.join(held)}"])
        if ours:
            plan.add("forget the holds", lambda: self.update_record({"held": []}))
        return plan
