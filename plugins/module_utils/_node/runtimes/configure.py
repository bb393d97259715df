"""Run a module that sets a runtime up for GPUs, or undoes that."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._core.errors import GpuError, Refused
from ..host.lock import converge
from . import needed
from .interface import ManagedRuntime
from .request import Request
from .transaction import flow
from .transaction.planning import Transaction


def run(runtime: ManagedRuntime, params: dict[str, Any], check: bool) -> dict[str, Any]:
    """Return the module's result. Do not call this under the node lock, which the transaction's unit has to take."""
    request = runtime.request(params)
    plan_for_boot = partial(runtime.plan_for_boot, request, params["bundle"])
    # Its refusals come before the first change.
    has_work_for_boot = bool(plan_for_boot().steps)
    transaction = flow.run(runtime.journal, partial(plan, runtime, request, check), params["bundle"], check=check)
    result = {**runtime.result, **transaction.report()}
    if has_work_for_boot and (transaction.configured or not request.present):
        for_boot = converge(plan_for_boot, check=check).report()
        result.update({key: result[key] + for_boot[key] for key in ("changes", "diff", "warnings")}, changed=True)
    return result


def plan(runtime: ManagedRuntime, request: Request, check: bool) -> Transaction[Any]:
    """Return the transaction. A refusal becomes a warning if nobody asked for the runtime and the node can spare it."""
    try:
        transaction = runtime.plan(request, check=check)
        if transaction.unusable and request.present and needed.why_vital(runtime.name):
            raise Refused(transaction.unusable)
    except GpuError as error:
        if request.required or not runtime.may_be_left_out:
            raise
        if request.present and (why := needed.why(runtime.name)):
            raise type(error)(f"{error} {why} {needed.LEAVE_OUT}") from None
        warning = f"{runtime.label} was left as it is. {error}"
        return Transaction(runtime.journal(), reason=str(error), warnings=[warning])
    return transaction
