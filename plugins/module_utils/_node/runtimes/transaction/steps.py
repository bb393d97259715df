"""Write, verify, restart and check health, or put everything back. The caller holds the node lock."""

from __future__ import annotations

import time

from ...._core.errors import Failed, GpuError
from ...host import systemd
from ..service import unit_state
from .journal import Journal

SETTLE_SECONDS = 0.5


def carry_out(change: Journal) -> None:
    try:
        change.write()
        change.verify_files()
        if change.restart:
            _restart(change)
        if change.restart or change.reload():
            _check_health(change)
    except (GpuError, OSError) as error:
        raise Failed(f"{error} {roll_back(change, may_restart=True)}") from None
    change.close()


def roll_back(change: Journal, *, may_restart: bool) -> str:
    """Restore the files and bring the daemon back. Return how that went, in words.

    Without `may_restart`, a daemon that runs is left running: consent to its restart may no longer hold.
    """
    change.restore()
    outcome = "The previous config is back in place" if change.changes else "No file was changed"
    if daemon := _revive(change, may_restart):
        outcome += f", {daemon}. `journalctl -u {change.unit}` has its messages"
    change.close()
    return outcome + "."


def _revive(change: Journal, may_restart: bool) -> str | None:
    """Bring the daemon back and return its state in words, or None if the change did not involve it."""
    try:
        if change.restart:
            state = unit_state(change.unit)
            if state["ActiveState"] != "active" or (may_restart and state["InvocationID"] != change.invocation):
                _restart(change)
        elif not change.reload():
            return None
        return f"and {change.LABEL} is {change.await_daemon()}"
    except GpuError:
        return f"but {change.LABEL} is still DOWN"


def _restart(change: Journal) -> None:
    # A crash loop on the config that is being replaced may have used up the unit's start limit.
    systemd.systemctl("reset-failed", change.unit, *change.followers, check=False)
    if systemd.systemctl("restart", change.unit, timeout=change.RESTART_SECONDS, check=False).code:
        raise Failed(f"{change.LABEL} did not come back after its restart.")
    if change.followers:
        systemd.systemctl("start", "--no-block", *change.followers, check=False)


def _check_health(change: Journal) -> None:
    started = unit_state(change.unit) if change.unit else None

    def require_alive() -> None:
        if started and (started["ActiveState"] != "active" or unit_state(change.unit) != started):
            raise Failed(f"{change.LABEL} did not come back: it stopped again after its restart.")

    change.check_health(require_alive)
    time.sleep(SETTLE_SECONDS)
    require_alive()
