"""Reading and driving systemd."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import commands

UNIT_FOLDER = "/etc/systemd/system"


def booted() -> bool:
    return os.path.isdir("/run/systemd/system")


def systemctl(*arguments: str, timeout: float = 120, check: bool = True) -> commands.Result:
    return commands.run(["systemctl", *arguments], timeout=timeout, check=check)


def show(units: Sequence[str], *properties: str) -> dict[str, dict[str, str]]:
    """Properties of each unit, in one call. An unknown unit has LoadState not-found."""
    output = systemctl("show", "--property=" + ",".join(("Id", *properties)), "--", *units).out
    found = {}
    for unit, block in zip(units, output.strip().split("\n\n")):
        pairs = (line.partition("=") for line in block.splitlines())
        found[unit] = {**dict.fromkeys(properties, ""), **{key: value for key, _equals, value in pairs}}
    return found


def active_state(unit: str) -> str:
    return show([unit], "ActiveState")[unit]["ActiveState"]


def file_state(unit: str) -> str:
    """From the disk. What `show` reports is cached until systemd is reloaded."""
    return systemctl("is-enabled", unit, check=False).out.strip()


def unmask(unit: str) -> None:
    systemctl("unmask", "--runtime", "--no-reload", unit)
    systemctl("unmask", unit)
