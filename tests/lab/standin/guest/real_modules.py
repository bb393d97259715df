"""On the lab's virtual machine, the real kernel loads and unloads a small module along with each simulated one."""

import os
from pathlib import Path

from .state import Refused

FOLDER = Path("/usr/lib/lab/modules")
VERSION_SLOT = b"@version@@@@@@@@"


def insert(kernel, name, module):
    """Load the real module of this name, if there is one, with the simulated module's version and dynamic major."""
    if not _file(name).exists():
        return
    image = _file(name).read_bytes().replace(VERSION_SLOT, module["version"].encode().ljust(len(VERSION_SLOT), b"\0"))
    major = module.get("major") or kernel.major("nvidia-caps")
    if reason := _call("init_module", image, len(image), f"major={major}".encode()):
        raise Refused(f"ERROR: could not insert '{name}': {reason}")


def remove(name):
    if _file(name).exists() and (reason := _call("delete_module", name.encode(), os.O_NONBLOCK)):
        raise Refused(f"FATAL: Module {name} is in use: {reason}")


def _file(name):
    return FOLDER / f"{name.replace('_', '-')}.ko"


def _call(function, *arguments):
    """Return why the system call failed, or None."""
    import ctypes  # It is slow to import, and a node in a container never needs it.

    failed = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    return os.strerror(ctypes.get_errno()) if failed else None
