"""Take back a transaction that was never confirmed, plan a new one, and see it through."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...._core.errors import Failed, GpuError
from ...host import systemd
from . import steps, worker
from .journal import Journal
from .planning import Description, Transaction

Planner = Callable[[], Transaction[Any]]


def run(kind: type[Journal], plan: Planner, bundle: bytes | None, *, check: bool) -> Transaction[Any]:
    """Return what was done, or in a check what would be.

    Do not call this under the node lock, which the unit that carries out the transaction has to take. Without a
    `bundle` for the node to run, or without systemd, this process carries it out.
    """
    kind.refuse_anothers_unit()
    recovery = Description(f"restore the {kind.LABEL} config after a change that was never confirmed")
    if check and kind.is_open():
        warning = f"A change to {kind.LABEL}'s config is still open, so what would follow cannot be predicted."
        return Transaction(kind(), described=[recovery], warnings=[warning])
    if check:
        return _planned(plan, "")
    with worker.lock_when_idle():
        recovered = f"An earlier change was cut off. {worker.recover(kind)}" if kind.is_open() else ""
        transaction = _planned(plan, recovered)
        outcome = _begin(transaction.journal, bundle) if transaction.changes else None
    if outcome:
        worker.await_outcome(transaction.journal, outcome)
    transaction.result.update(transaction.result_once_done)
    if recovered:
        transaction.described.insert(0, recovery)
        transaction.warnings.insert(0, recovered)
    return transaction


def _planned(plan: Planner, recovered: str) -> Transaction[Any]:
    try:
        return plan()
    except GpuError as error:
        if recovered:
            raise Failed(f"{error} {recovered}") from None
        raise type(error)(f"{error} Nothing was changed.") from None


def _begin(journal: Journal, bundle: bytes | None) -> str | None:
    """Start the unit, and return the file of its outcome. Where no unit can run, do the work and return None."""
    if bundle is None:
        with worker.guarded(journal):
            steps.carry_out(journal)
        return None
    journal.open(bundle)
    if systemd.booted():
        return worker.start(journal)
    steps.carry_out(journal)
    return None
