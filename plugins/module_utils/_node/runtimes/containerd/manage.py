"""One run of the containerd_runtime module."""

from __future__ import annotations

from typing import Any

from ...host import systemd
from ...host.errors import NodeError
from ...host.plan import Plan
from . import journal, planner, transaction, worker
from .journal import Journal
from .request import Request

_RECOVERY = "restore the containerd config after a change that was never confirmed"


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    """Do not call this under the node lock: the unit that carries out the change has to take it."""
    request = Request.from_params(params)
    plan = Plan(result=dict(planner.RESULT))
    if journal.is_open() and check:
        plan.add(_RECOVERY, worker.recover)
        plan.warnings.append("A change to containerd's config is still open, so what would follow cannot be predicted.")
        return plan.report()
    if check:
        return _plan(request, plan, check=True)[0].report()
    outcome = None
    with worker.turn():
        if journal.is_open():
            plan.add(_RECOVERY, lambda: plan.warnings.append(f"An earlier change was cut off. {worker.recover()}"))
            plan.apply()
        fresh, change = _plan(request, plan, check=False)
        if change:
            fresh.apply()
            change.open(params["bundle"])
            if systemd.booted():
                outcome = worker.start()
            else:
                transaction.carry_out(change)
    if outcome:
        worker.wait(outcome)
    plan.extend(fresh)
    return plan.report()


def _plan(request: Request, so_far: Plan, *, check: bool) -> tuple[Plan, Journal | None]:
    try:
        return planner.make(request, check=check)
    except NodeError as error:
        raise NodeError(" ".join([str(error), *(so_far.warnings or ["Nothing was changed."])])) from None
