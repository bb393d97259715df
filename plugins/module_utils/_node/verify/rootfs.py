"""A root file system made of the node's own Python, so that no image or registry is needed.

It holds no file of the driver: whatever the probe finds in it was put there by the runtime.
"""

from __future__ import annotations

import _ctypes
import io
import os
import py_compile
import re
import sys
import sysconfig
import zipfile

from ..._core import commands, files
from .verdict import PROBE_FILES

PROBE_FOLDER = "/probe"
# The driver's libraries need these, which Python itself may not.
C_LIBRARIES = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libgcc_s.so.1")


def python() -> str:
    return os.path.realpath(sys.executable)


def build(folder: str, bundle: bytes) -> None:
    for name in ("usr/bin", "usr/sbin", "usr/lib", "usr/lib64", "etc", "tmp", PROBE_FOLDER[1:]):
        files.make_dirs(f"{folder}/{name}")
    for name in ("bin", "sbin", "lib", "lib64"):
        os.symlink(f"usr/{name}", f"{folder}/{name}")
    # NVIDIA's hook refreshes the linker's cache only in an image that has one.
    for name in ("ld.so.cache", "ld.so.conf"):
        files.write(f"{folder}/etc/{name}", b"include /etc/ld.so.conf.d/*.conf\n" if name.endswith("conf") else b"")
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        for source, name in PROBE_FILES.items():
            files.write(f"{folder}{PROBE_FOLDER}/{name}", archive.read(source))
    py_compile.compile(f"{folder}{PROBE_FOLDER}/pynvml.py")


def host_paths() -> list[str]:
    """Return what to bind from the node, read-only and in the same place."""
    programs = [python(), *filter(None, [getattr(_ctypes, "__file__", None)])]
    listings = (commands.run(["ldd", program], check=False).out for program in programs)
    libraries = [path for listing in listings for path in re.findall(r"(/\S+) \(0x", listing)]
    folders = {os.path.dirname(path) for path in libraries if os.path.basename(path) == "libc.so.6"}
    libraries += [f"{folder}/{name}" for folder in folders for name in C_LIBRARIES]
    standard = [sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")]
    return [path for path in dict.fromkeys([python(), *standard, *libraries]) if path and os.path.exists(path)]
