"""Keep the kernel's own drivers off the GPUs."""

from __future__ import annotations

import os
from functools import partial

from ..._core import files
from ..._core.plan import Plan
from ..gpu import kmod, pci
from ..host import own_files
from . import initramfs

MODULES = ("nouveau", "nova_core")
BLACKLIST = "/etc/modprobe.d/gpu-node-nouveau.conf"
# modprobe ignores this name. It tells a later run that the initramfs has yet to be rebuilt.
LEAVING = f"{BLACKLIST}.leaving"
CONTENT = "# Written by gpunode.provision.\nblacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"


def loaded() -> list[str]:
    return list(filter(kmod.is_loaded, MODULES))


def in_use() -> bool:
    """Return whether only a reboot can free the GPUs."""
    return any(pci.number(f"/sys/module/{name}/refcnt") != 0 for name in loaded())


def plan() -> Plan:
    result = Plan()
    own_files.plan_write(result, BLACKLIST, CONTENT)
    result.extend(initramfs.plan_rebuild())
    for name in [] if in_use() else loaded():
        result.add(f"unload {name}", partial(kmod.modprobe, "-r", name))
    return result


def plan_undo() -> Plan:
    result = Plan()
    if os.path.exists(BLACKLIST) and not own_files.is_anothers(BLACKLIST):
        result.add(f"remove {BLACKLIST}", partial(files.rename, BLACKLIST, LEAVING))
    if result.steps or os.path.exists(LEAVING):
        result.extend(initramfs.plan_rebuild())
        result.add(f"remove {LEAVING}", partial(files.remove, LEAVING))
    return result
