"""One run of the k3s_runtime module."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...._core.errors import GpuError
from ...._core.plan import Plan
from .. import k3s_service, needed, oci_runtime
from ..request import Request
from ..transaction import flow
from ..transaction.journal import Journal
from . import planner
from .journal import JOURNALS

_NONE = "Neither K3s nor RKE2 runs on this node, or is enabled."


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    """Do not call this under the node lock: the unit that carries out the change has to take it."""
    request = Request.from_params(params)
    found = k3s_service.find()
    kind = next((kind for kind in JOURNALS.values() if kind.is_open()), JOURNALS[found.program if found else "k3s"])
    make = partial(_plan, request, params["copy_cri_table"], check)
    return flow.run(kind, make, planner.RESULT, params["bundle"], check=check)


def _plan(request: Request, copy_cri_table: bool | None, check: bool) -> tuple[Plan, Journal | None]:
    """The service is looked at again, since a recovery or another run may have restarted it."""
    found = k3s_service.find()
    if found:
        make = partial(planner.make, found, request, copy_cri_table=copy_cri_table, check=check)
        why_needed = partial(needed.for_change, found.program, request)
        return oci_runtime.or_warn(make, found.label, planner.RESULT, why_needed, required=request.required)
    if request.required and request.state == "present":
        raise GpuError(f"{_NONE} If it needs no handlers, set required=false.")
    return Plan(result={**planner.RESULT, "reason": _NONE}), None
