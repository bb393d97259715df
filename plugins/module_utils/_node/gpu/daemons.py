"""The driver's daemons: nvidia-persistenced, and the fabric manager where there are NVSwitches."""

from __future__ import annotations

import contextlib
import os
import re
from functools import partial

from ..host import systemd
from ..host.errors import NodeError
from ..host.plan import Plan
from . import pci

PERSISTENCED = "nvidia-persistenced.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"
PERSISTENCE_DROP_IN = f"{systemd.UNIT_FOLDER}/{PERSISTENCED}.d/gpu-node.conf"
BOOT_WANTS = f"{systemd.UNIT_FOLDER}/multi-user.target.wants"


def needed(persistence: bool = True) -> list[str]:
    return [PERSISTENCED] * persistence + [FABRIC_MANAGER] * bool(pci.nvswitches())


def is_installed(unit: str) -> bool:
    return systemd.show([unit], "LoadState")[unit]["LoadState"] != "not-found"


def plan(persistence: bool) -> Plan:
    """Have them run now and at each boot. One that runs is never restarted."""
    result = Plan()
    for unit, found in _show(needed(persistence)).items():
        if found["LoadState"] != "loaded":
            result.warnings.append(f"{unit} is {found['LoadState']}, so it was not started.")
            continue
        if unit == PERSISTENCED:
            _plan_persistence_mode(result, found["ExecStart"])
        if found["UnitFileState"] == "static" and not _starts_at_boot(unit, found):
            result.add(
                f"enable {unit}", partial(systemd.systemctl, "add-wants", "--no-reload", "multi-user.target", unit)
            )
        elif not _starts_at_boot(unit, found):
            result.add(f"enable {unit}", partial(systemd.enable, unit))
        if found["ActiveState"] != "active":
            result.add(f"start {unit}", partial(_start, unit))
    return result


def start_enabled() -> None:
    """At boot they give up if the driver is late. One that still fails must not cost the node its spec."""
    for unit, found in _show(needed() if systemd.booted() else []).items():
        if _starts_at_boot(unit, found) and found["ActiveState"] != "active":
            with contextlib.suppress(NodeError):
                _start(unit)


def _show(units: list[str]) -> dict[str, dict[str, str]]:
    return systemd.show(units, "LoadState", "UnitFileState", "ActiveState", "ExecStart") if units else {}


def _starts_at_boot(unit: str, found: dict[str, str]) -> bool:
    return found["UnitFileState"] == "enabled" or os.path.exists(f"{BOOT_WANTS}/{unit}")


def _start(unit: str) -> None:
    systemd.systemctl("reset-failed", unit, check=False)
    if systemd.systemctl("start", unit, timeout=300, check=False).code:
        raise NodeError(f"{unit} did not start. `journalctl -u {unit}` says why.")


def _plan_persistence_mode(result: Plan, exec_start: str) -> None:
    """Ubuntu's unit starts the daemon with persistence mode off."""
    command = re.search(r"argv\[\]=(.*?--no-persistence-mode.*?) ;", exec_start)
    if command:
        line = command[1].replace("--no-persistence-mode", "--persistence-mode").replace("%", "%%")
        result.file(PERSISTENCE_DROP_IN, f"# Written by gpunode.provision.\n[Service]\nExecStart=\nExecStart={line}\n")
        result.add("reload systemd", partial(systemd.systemctl, "daemon-reload"))
