"""Write and remove the bytecode that `zipped` imports from. A node without it is slower, and no less right."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import warnings
import zipfile
import zipimport

from ..._core import files
from ..._core.errors import GpuError
from .. import zipped


def write() -> None:
    """For the zips that this process imports from: gpu-node, its libraries and Ansible's side of a module."""
    remove()
    entries: dict[bytes, bytes] = {}
    for archive in filter(zipfile.is_zipfile, sys.path):
        # The node's own eggs are on the path too, and may hold anything.
        with contextlib.suppress(Exception):
            entries.update(_compiled(archive))
    with contextlib.suppress(GpuError, OSError):
        files.write(zipped.CACHE, zipped.pack(entries), 0o644)


def remove() -> None:
    for name in files.listdir(zipped.CACHE_FOLDER):
        if name.lstrip(".").startswith("bytecode"):
            with contextlib.suppress(OSError):
                files.remove(f"{zipped.CACHE_FOLDER}/{name}")
    files.remove_if_empty(zipped.CACHE_FOLDER)


def _compiled(archive: str) -> dict[bytes, bytes]:
    found = {}
    with zipfile.ZipFile(archive) as sources, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in sources.namelist():
            folder, module = os.path.split(name.removesuffix("/__init__.py").removesuffix(".py"))
            if name.endswith(".py"):
                # Some of Ansible's files are for a newer Python, and are never imported on this one.
                with contextlib.suppress(SyntaxError):
                    code = zipimport.zipimporter(os.path.join(archive, folder)).get_code(module)
                    found[zipped.key(name, sources.read(name))] = marshal.dumps(code)
    return found
