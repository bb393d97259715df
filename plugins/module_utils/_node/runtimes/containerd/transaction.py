"""Write, prove, restart and check health, or put everything back. The caller holds the node lock."""

from __future__ import annotations

import time

from ...host import systemd
from ...host.errors import NodeError
from . import cri, dump, journal, proof, settings, tables
from .journal import Journal

RESTART_SECONDS = 180
CRI_SECONDS = 120
SETTLE_SECONDS = 0.5


def carry_out(change: Journal) -> None:
    try:
        change.write()
        if proof.digest(dump.of_file(change.executable, change.config_path)) != change.digest:
            raise NodeError("containerd reads the written files otherwise than their tested copies.")
        if change.restart:
            _restart(change)
            _check_health(change)
    except (NodeError, OSError) as error:
        raise NodeError(f"{error} {roll_back(change, may_restart=True)}") from None
    journal.close()


def roll_back(change: Journal, *, may_restart: bool) -> str:
    """Restore the files and bring containerd back. Returns how that went, in words.

    Without `may_restart`, a daemon that runs is left running: consent to its restart may no longer hold.
    """
    change.restore()
    outcome = "The previous config is back in place" if change.changes else "No file was changed"
    if change.restart:
        outcome += f", {_revive(change, may_restart)}. `journalctl -u {change.unit}` has its messages"
    journal.close()
    return outcome + "."


def _revive(change: Journal, may_restart: bool) -> str:
    state = unit_state(change.unit)
    try:
        if state["ActiveState"] != "active" or (may_restart and state["InvocationID"] != change.invocation):
            _restart(change)
        cri.running_config(change.address, CRI_SECONDS)
    except cri.NotServedError:
        return "and containerd is running without CRI"
    except NodeError:
        return "but containerd is still DOWN"
    return "and containerd is running"


def unit_state(unit: str) -> dict[str, str]:
    return systemd.show([unit], "ActiveState", "InvocationID")[unit]


def _restart(change: Journal) -> None:
    # A crash loop on the config that is being replaced may have used up the unit's start limit.
    systemd.systemctl("reset-failed", change.unit, *change.followers, check=False)
    if systemd.systemctl("restart", change.unit, timeout=RESTART_SECONDS, check=False).code:
        raise NodeError("containerd did not come back after its restart.")
    if change.followers:
        systemd.systemctl("start", "--no-block", *change.followers, check=False)


def _check_health(change: Journal) -> None:
    started = unit_state(change.unit)

    def require_alive() -> None:
        if started["ActiveState"] != "active" or unit_state(change.unit) != started:
            raise NodeError("containerd did not come back: it stopped again after its restart.")

    try:
        live = settings.from_daemon(cri.running_config(change.address, CRI_SECONDS, require_alive))
    except cri.NotServedError:
        if change.expected is not None:
            raise
    else:
        expected = change.expected
        if expected and not tables.same(live.pick(expected["handlers"], expected["keys"]), expected["values"]):
            raise NodeError("containerd came back, but does not report the new settings: it reads another file.")
    time.sleep(SETTLE_SECONDS)
    require_alive()
