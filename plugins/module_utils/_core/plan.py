"""A plan: the steps that would make the node right. Check mode is a plan that is not applied."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import files
from .errors import Failed, Refused


@dataclass(frozen=True)
class Step:
    summary: str
    action: Callable[[], object]
    diff: dict[str, str] | None = None
    details: Sequence[str] = ()
    """--diff shows these lines below the summary of a step that has no diff."""

    @property
    def shows_new_file(self) -> bool:
        return self.diff is not None and self.diff.get("before") == ""

    def shown(self) -> dict[str, str]:
        """Return the step's part of --diff. Ansible prints prepared texts with nothing between them."""
        diff = self.diff or {"prepared": "\n  ".join([self.summary, *self.details])}
        return {**diff, "prepared": diff["prepared"] + "\n"} if "prepared" in diff else diff


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    """The module's return values, to which a step may add what it learns. No code decides anything by them."""

    def add(
        self,
        summary: str,
        action: Callable[[], object],
        diff: dict[str, str] | None = None,
        details: Iterable[str] = (),
    ) -> None:
        self.steps.append(Step(summary, action, diff, tuple(details)))

    def extend(self, other: Plan) -> None:
        self.steps += other.steps
        self.warnings += other.warnings
        self.result.update(other.result)

    def then(self, summary: str, make_plan: Callable[[], Plan], foresee: Callable[[], Iterable[str]] = tuple) -> Plan:
        """Add a plan that can be made only once the steps so far are done.

        Until then `summary` stands for it, with the details that `foresee` returns.
        """
        if self.steps:
            self.add(summary, make_plan, details=foresee())
        else:
            self.extend(make_plan())
        return self

    def write(self, path: str, content: str | bytes, mode: int = 0o644, *, show_new: bool = False) -> bool:
        """Add a step that writes a file, and return whether it differs.

        A change of a text gets a diff, so it must hold no secret. A new file gets one only with `show_new`.
        """
        data = content.encode() if isinstance(content, str) else content
        old = files.read_bytes(path)
        if old == data and stat.S_IMODE(os.stat(path).st_mode) == mode:
            return False
        diff = None
        if isinstance(content, str) and old != data and (old is not None or show_new):
            diff = text_diff(path, (old or b"").decode(errors="replace"), content)
        self.add(f"write {path}", lambda: files.write(path, data, mode), diff)
        return True

    def remove(self, path: str) -> bool:
        """Add a step that removes a file, and return whether it is there."""
        present = os.path.lexists(path)
        if present:
            self.add(f"remove {path}", lambda: files.remove(path))
        return present

    def apply(self) -> None:
        """Run the steps. One that returns a plan is replaced by the steps of that plan.

        From here on something may have changed, so a refusal becomes a failure.
        """
        done = Plan()
        for step in self.steps:
            try:
                outcome = step.action()
            except Refused as refusal:
                raise Failed(str(refusal)) from refusal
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
