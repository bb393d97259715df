"""A plan: the steps that would make the node right. Check mode is a plan that is not applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    summary: str
    action: Callable[[], object]
    diff: dict[str, str] | None = None

    def shown(self) -> dict[str, str]:
        """For --diff. Ansible prints prepared texts with nothing between them."""
        diff = self.diff or {"prepared": self.summary}
        return {**diff, "prepared": diff["prepared"] + "\n"} if "prepared" in diff else diff


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    """Values for the caller. A step may add what it learns."""

    def add(self, summary: str, action: Callable[[], object], diff: dict[str, str] | None = None) -> None:
        self.steps.append(Step(summary, action, diff))

    def extend(self, other: Plan) -> None:
        self.steps += other.steps
        self.warnings += other.warnings
        self.result.update(other.result)

    def then(self, summary: str, make_plan: Callable[[], Plan]) -> Plan:
        """Add a plan that can be made only once the steps so far are done. Until then `summary` stands for it."""
        if self.steps:
            self.add(summary, make_plan)
        else:
            self.extend(make_plan())
        return self

    def apply(self) -> None:
        """Run the steps. One that returns a plan is replaced by the steps of that plan."""
        done = Plan()
        for step in self.steps:
            outcome = step.action()
            if isinstance(outcome, Plan):
                outcome.apply()
                done.extend(outcome)
            else:
                done.steps.append(step)
        self.steps = []
        self.extend(done)

    def report(self) -> dict[str, Any]:
        return {
            **self.result,
            "changed": bool(self.steps),
            "changes": [step.summary for step in self.steps],
            "diff": [step.shown() for step in self.steps],
            "warnings": self.warnings,
        }


def text_diff(path: str, before: str, after: str) -> dict[str, str]:
    return {"before_header": path, "after_header": path, "before": before, "after": after}
