"""One run of a module that changes a runtime's config: recover, plan, and see the change through."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...._core.errors import GpuError
from ...._core.plan import Plan
from ...host import systemd
from . import guard, steps, worker
from .journal import Journal


def run(
    kind: type[Journal],
    make: Callable[[], tuple[Plan, Journal | None]],
    result: dict[str, Any],
    bundle: bytes | None,
    *,
    check: bool,
) -> dict[str, Any]:
    """Do not call this under the node lock: the unit that carries out the change has to take it.

    `make` is read-only, and applying its plan only fills in its journal. `result` is what is reported where no plan can
    be made. Without a `bundle` for the node to run, or without systemd, this process carries out the change.
    """
    kind.refuse_anothers_unit()
    plan = Plan(result=dict(result))
    recovery = f"restore the {kind.LABEL} config after a change that was never confirmed"
    if check and kind.is_open():
        plan.add(recovery, lambda: worker.recover(kind))
        plan.warnings.append(
            f"A change to {kind.LABEL}'s config is still open, so what would follow cannot be predicted."
        )
        return plan.report()
    if check:
        return _plan(make, plan)[0].report()
    outcome = None
    with worker.turn():
        if kind.is_open():
            plan.add(recovery, lambda: plan.warnings.append(f"An earlier change was cut off. {worker.recover(kind)}"))
            plan.apply()
        fresh, change = _plan(make, plan)
        if change:
            fresh.apply()
        if change and bundle is None:
            with guard.watching(change):
                steps.carry_out(change)
        elif change and bundle is not None:
            change.open(bundle)
            if systemd.booted():
                outcome = worker.start(change)
            else:
                steps.carry_out(change)
    if outcome:
        worker.wait(kind, outcome)
    plan.extend(fresh)
    return plan.report()


def _plan(make: Callable[[], tuple[Plan, Journal | None]], so_far: Plan) -> tuple[Plan, Journal | None]:
    try:
        return make()
    except GpuError as error:
        raise GpuError(" ".join([str(error), *(so_far.warnings or ["Nothing was changed."])])) from None
