"""What the runtimes' planners share: when to refuse, when only to warn, and when to restart."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._core import commands
from ..._core.errors import GpuError
from ..._core.plan import Plan
from .service import Service
from .transaction import steps
from .transaction.journal import Journal


def or_warn(
    make: Callable[[], tuple[Plan, Journal | None]],
    label: str,
    result: dict[str, Any],
    why_needed: Callable[[], str],
    *,
    required: bool,
) -> tuple[Plan, Journal | None]:
    """A runtime that nobody asked for, and that the node can spare, is left alone where it would be refused."""
    try:
        return make()
    except GpuError as error:
        if required:
            raise
        if why := why_needed():
            raise GpuError(f"{error} {why}") from None
        return Plan(warnings=[f"{label} was left as it is. {error}"], result={**result, "reason": str(error)}), None


def require_binaries(handlers: dict[str, str]) -> None:
    for name, binary in handlers.items():
        if not (os.path.isfile(binary) and os.access(binary, os.X_OK)):
            raise GpuError(f"The binary of {name}, {binary}, is missing. Run the nvidia_toolkit role first.")


def same_program(found: object, wanted: str) -> bool:
    """`found` may be a bare name, which the daemon looks up on its PATH."""
    if not isinstance(found, str) or not found.isprintable():
        return False
    if os.sep not in found:
        found = commands.which(found) or os.path.join(os.path.dirname(wanted), found)
    return os.path.realpath(found) == os.path.realpath(wanted)


def is_nvidia(binary: str) -> bool:
    return "nvidia" in os.path.basename(binary)


def invocation(daemon: Service) -> str:
    return steps.unit_state(daemon.unit)["InvocationID"] if daemon.unit and daemon.pid else ""


def decide_restart(plan: Plan, journal: Journal, need: str, harm: list[str], *, allowed: bool, required: bool) -> None:
    """Mark the journal for a restart, or say why there is none. `harm` is what nobody has consented to."""
    plan.result["restart_required"] = True
    if not allowed:
        return
    if not journal.unit:
        obstacle = "but no systemd unit runs it. Set restart=false, and restart it yourself"
    elif harm:
        obstacle = (
            f"which would {'; and '.join(harm)}. Drain the node, or run again with allow_disruption=true "
            "(gpu_allow_disruption)"
        )
    else:
        journal.restart = True
        return
    message = f"{journal.LABEL} needs a restart {need}, {obstacle}."
    if required:
        raise GpuError(message)
    plan.warnings.append(message)


def note_restart(plan: Plan, journal: Journal, who: str, *, allowed: bool) -> bool:
    """Record that a containerd needs a restart. Says whether this run is to make it."""
    plan.result["restart_required"] = True
    if journal.unit:
        journal.invocation = steps.unit_state(journal.unit)["InvocationID"]
    if allowed and not journal.unit:
        raise GpuError(
            f"{who} needs a restart, but no systemd unit runs it. "
            "Run again with restart=false, then restart it yourself."
        )
    return allowed


def add_restart(plan: Plan, journal: Journal) -> None:
    if journal.restart:
        plan.add(f"restart {journal.unit}", partial(plan.result.update, restarted=True, restart_required=False))
