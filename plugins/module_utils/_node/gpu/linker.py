"""The dynamic linker's cache."""

from __future__ import annotations

import functools
import os
import re

from ..._core import commands

CACHE = "/etc/ld.so.cache"
_ENTRY = re.compile(r"^\t\S+ \(.*\) => (/.*)$", re.MULTILINE)


def cached(cache: str) -> tuple[str, ...]:
    """Return the paths in a cache file, in the order in which the linker tries those of one name.

    They are of every architecture, and may be gone. A cache that is missing or damaged has none, as for the linker.
    """
    try:
        status = os.stat(cache)
    except OSError:
        return ()
    return _read(cache, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _read(cache: str, _edition: tuple[int, int, int]) -> tuple[str, ...]:
    if not commands.which("ldconfig"):
        return ()
    return tuple(_ENTRY.findall(commands.run(["ldconfig", "-p", "-C", cache], check=False).out))
