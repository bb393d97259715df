"""One run of the containerd_runtime module."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...._core.plan import Plan
from ...host.lock import converge
from .. import owner, settings
from ..containerd_shared import daemon
from ..request import Request
from ..transaction import flow
from . import nodeadm, planner
from .journal import Journal


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    """Do not call this under the node lock: the unit that carries out the change has to take it."""
    request = Request.from_params(settings.with_containerd(params))
    make_lasting = _for_next_boot(request, params["bundle"])
    # Its refusals come before the first change.
    has_work = bool(make_lasting().steps)
    make = partial(planner.make, request, check=check)
    result = flow.run(Journal, make, planner.RESULT, params["bundle"], check=check)
    if has_work and (result["configured"] or request.state == "absent"):
        lasting = converge(make_lasting, check=check).report()
        result.update({key: result[key] + lasting[key] for key in ("changes", "diff", "warnings")}, changed=True)
    return result


def _for_next_boot(request: Request, bundle: bytes) -> Callable[[], Plan]:
    if request.config_path not in (None, daemon.DEFAULT_CONFIG):
        return Plan
    if request.state == "absent":
        return nodeadm.plan_absent
    return partial(nodeadm.plan, request, bundle) if owner.find() == "eks" else Plan
