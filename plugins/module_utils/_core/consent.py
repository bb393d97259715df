"""Consent to a disruption or a reboot. It comes with a run's arguments, holds for that run, and is never stored."""

from __future__ import annotations

from . import commands, files
from .errors import Refused
from .names import KUBELET_ROOT

SCHEDULERS = ("kubelet", "k3s", "rke2", "k0s", "microk8s", "slurmd")
ALLOW_DISRUPTION = "run again with gpu_allow_disruption=true"
ALLOW_REBOOT = "Run again with gpu_allow_reboot=true."


def vacate() -> str:
    """Return the words that ask to free this node of its work. Only a node with a scheduler can be drained."""
    is_scheduled = files.listdir(KUBELET_ROOT) or any(map(commands.which, SCHEDULERS))
    return "Drain the node" if is_scheduled else "Stop the node's jobs"


def before_restart() -> str:
    return f"If a restart would stop containers, {vacate().lower()} first or add gpu_allow_disruption=true."


def disruption_advice(otherwise: str | None = None) -> str:
    """Return the sentence that tells how to go on.

    `otherwise` is what makes consent needless, if anything does. By default that is to vacate the node.
    """
    otherwise = vacate() if otherwise is None else otherwise
    return f"{otherwise}, or {ALLOW_DISRUPTION}." if otherwise else f"To accept that, {ALLOW_DISRUPTION}."


def require_disruption(allowed: bool, harm: str, otherwise: str | None = None) -> None:
    """Refuse without consent. `harm` says, in whole sentences, whose work would be stopped and by what."""
    if not allowed:
        raise Refused(f"{harm} {disruption_advice(otherwise)}")


def require_reboot(allowed: bool, reason: str) -> None:
    """Refuse without consent. `reason` says, in whole sentences, why the node needs a reboot."""
    if not allowed:
        raise Refused(f"{reason} {ALLOW_REBOOT}")
