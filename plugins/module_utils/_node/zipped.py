"""Modules and gpu-node come as source in zips, so compiling would be most of what a short run does.

Whoever installs gpu-node leaves its bytecode on the node. Entries are named after their source, so none is ever stale.
This file is imported before all others, and imports none of them.
"""

from __future__ import annotations

import functools
import gc
import marshal
import os
import stat
import sys
import zipimport
import zlib
from importlib.util import source_hash
from types import CodeType, ModuleType

CACHE_FOLDER = "/var/cache/gpu-node"
CACHE = f"{CACHE_FOLDER}/bytecode.{sys.implementation.cache_tag}"
# Imports make many objects and no garbage.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Importer(zipimport.zipimporter):
    def get_filename(self, fullname: str) -> str:
        """zipimport compiles a module to learn its file's name, and then again to run it."""
        stem = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"

    def get_code(self, fullname: str) -> CodeType:
        path = self.get_filename(fullname)
        try:
            kept = _cached().get(key(path[len(self.archive) + 1 :], self.get_data(path)))
        except OSError:
            kept = None  # Someone else's zip, with bytecode in place of source.
        code: CodeType = marshal.loads(kept) if kept else super().get_code(fullname)
        return code

    # Python 3.9's zipimporter has neither of these, and would not call `get_code`.
    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), module.__dict__)


def speed_up_imports() -> None:
    if sys.path_hooks[0].__name__ == Importer.__name__:
        return
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    sys.path_hooks.insert(0, Importer)
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimport.zipimporter):
            del sys.path_importer_cache[path]


def key(name: str, source: bytes) -> bytes:
    """The hash also covers the version of the bytecode."""
    return source_hash(f"{name} {sys.flags.optimize} ".encode() + source)


def pack(entries: dict[bytes, bytes]) -> bytes:
    content = marshal.dumps(entries)
    return _checksum(content) + content


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")


@functools.cache
def _cached() -> dict[bytes, bytes]:
    """Nothing, unless the file is whole and only root can have written it."""
    try:
        with open(CACHE, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as stream:
            status = os.fstat(stream.fileno())
            if status.st_uid or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or not stat.S_ISREG(status.st_mode):
                return {}
            data = memoryview(stream.read())
        return marshal.loads(data[4:]) if data[:4] == _checksum(data[4:]) else {}
    except (OSError, EOFError, ValueError):
        return {}
