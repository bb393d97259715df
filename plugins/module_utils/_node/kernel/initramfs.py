"""Rebuild the initramfs, which has its own copy of modprobe.d."""

from __future__ import annotations

from functools import partial

from ..._core import commands
from ..._core.plan import Plan

REBUILDS = (("update-initramfs", "-u", "-k", "all"), ("dracut", "--force", "--regenerate-all"))


def plan_rebuild() -> Plan:
    result = Plan()
    rebuild = next((argv for argv in REBUILDS if commands.which(argv[0])), None)
    if rebuild:
        result.add("rebuild the initramfs", partial(commands.run, rebuild, timeout=1200))
    return result
