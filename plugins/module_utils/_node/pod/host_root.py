"""Give a process of a pod the node's files, while its Python stays the pod's."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import sys

from ..._core import system
from ..verify.rootfs import C_LIBRARIES

# Loaded later, these would be linked with the node's libraries, which suit another C library.
COMPILED = ("zlib", "binascii", "hashlib", "bz2", "lzma", "ssl", "decimal", "uuid")


def move(pod_root: str) -> None:
    """`pod_root` must keep leading to the pod's files, as /proc/PID/root of a process that stays there does."""
    for name in COMPILED:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    for name in C_LIBRARIES:
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)
    for paths in (sys.path, *(vars(module).get("__path__") for module in list(sys.modules.values()) if module)):
        if isinstance(paths, list):
            paths[:] = [pod_root + os.path.abspath(path) for path in paths]
    sys.path_importer_cache.clear()
    os.chroot(system.HOST_ROOT)
    os.chdir("/")
