"""Consent to a disruption or a reboot. It comes with a run's arguments, holds for that run, and is never stored."""

from __future__ import annotations

from .errors import Refused

DRAIN = "Drain the node"
ALLOW_DISRUPTION = "run again with gpu_allow_disruption=true"
BEFORE_RESTART = "If a restart would stop containers, drain the node first or add gpu_allow_disruption=true."
ALLOW_REBOOT = "Run again with gpu_allow_reboot=true."


def disruption_advice(otherwise: str = DRAIN) -> str:
    """Return the sentence that tells how to go on. `otherwise` is what makes consent needless, if anything does."""
    return f"{otherwise}, or {ALLOW_DISRUPTION}." if otherwise else f"To accept that, {ALLOW_DISRUPTION}."


def require_disruption(allowed: bool, harm: str, otherwise: str = DRAIN) -> None:
    """Refuse without consent. `harm` says, in whole sentences, whose work would be stopped and by what."""
    if not allowed:
        raise Refused(f"{harm} {disruption_advice(otherwise)}")


def require_reboot(allowed: bool, reason: str) -> None:
    """Refuse without consent. `reason` says, in whole sentences, why the node needs a reboot."""
    if not allowed:
        raise Refused(f"{reason} {ALLOW_REBOOT}")
