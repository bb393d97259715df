"""Find where a driver is installed, and files inside that root."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..._core import commands, files, system
from ..._core.names import OPERATOR_DRIVER_ROOT
from ..formats import elf
from . import kmod

KNOWN_ROOTS = ("/", OPERATOR_DRIVER_ROOT, system.COS_DRIVER_ROOT)
TRIPLET = f"{os.uname().machine}-linux-gnu"
LIBRARY_FOLDERS = tuple(
    folder + below
    for folder in ("/usr/lib64", f"/usr/lib/{TRIPLET}", "/lib64", f"/lib/{TRIPLET}", "/usr/lib")
    for below in ("", "/nvidia/current")
)
NVML = "libnvidia-ml.so.1"
MAX_LINKS = 40
LINKER_CACHE = "/etc/ld.so.cache"
_CACHE_ENTRY = re.compile(r"^\t\S+ \(.*\) => (/.*)$", re.MULTILINE)
DRIVER_LIBRARY = re.compile(r"lib(cuda|nv|\w+_nvidia\.)")


@dataclass(frozen=True)
class DriverRoot:
    """Methods take and give paths as seen from inside the root; `host` turns one into a path on the node."""

    path: str = "/"

    def host(self, inside: str) -> str:
        return os.path.join(self.path, inside.lstrip("/"))

    def resolve(self, inside: str) -> str:
        """Follow symbolic links, with absolute targets staying inside the root. A loop of links is not entered."""
        return self._follow(inside) or inside

    def _follow(self, inside: str) -> str | None:
        done, todo, links = "/", inside.split("/"), 0
        while todo and links <= MAX_LINKS:
            step = os.path.normpath(os.path.join(done, todo.pop(0)))
            if step != "/" and os.path.islink(self.host(step)):
                target = os.readlink(self.host(step))
                done, todo, links = "/" if target.startswith("/") else done, target.split("/") + todo, links + 1
            else:
                done = step
        return None if todo else done

    def exists(self, inside: str) -> bool:
        real = self._follow(inside)
        return real is not None and os.path.exists(self.host(real))

    def first(self, folders: Iterable[str], name: str) -> str | None:
        return next(filter(self.exists, (os.path.join(folder, name) for folder in folders)), None)

    def glob(self, folder: str, pattern: str) -> list[str]:
        names = fnmatch.filter(files.listdir(self.host(self.resolve(folder))), pattern)
        return [path for path in (os.path.join(folder, name) for name in names) if self.exists(path)]

    def _cached(self, pattern: str) -> list[str]:
        """Return the paths in the linker's cache whose names match."""
        paths = _cached_paths(self.host(self.resolve(LINKER_CACHE))) if self.exists(LINKER_CACHE) else ()
        matches = re.compile(fnmatch.translate(pattern)).match
        return [path for path in paths if matches(path.rpartition("/")[2])]

    def _loadable(self, paths: Iterable[str]) -> list[str]:
        """Return the real files of these libraries, without those that are gone or of another architecture."""
        real = dict.fromkeys(filter(None, map(self._follow, paths)))
        return [path for path in real if os.path.isfile(self.host(path)) and not elf.is_foreign(self.host(path))]

    def copies(self, name: str) -> list[str]:
        """Return the real files that have this SONAME, in the linker's order: its cache, then the usual folders."""
        return self._loadable([*self._cached(name), *(f"{folder}/{name}" for folder in LIBRARY_FOLDERS)])

    def _drivers_copy(self, name: str) -> str | None:
        """Return the linker's choice, unless that is a stub or a leftover and a later copy fits the loaded module."""
        copies = self.copies(name)
        loaded = kmod.loaded() if len(copies) > 1 else None
        fitting = [path for path in copies if loaded and version_of(path) == loaded.version]
        return next(iter(fitting or list(filter(version_of, copies)) or copies), None)

    @cached_property
    def library_folders(self) -> list[str]:
        """Return the folders in which the linker finds this driver's real files, NVML's first, and the usual ones."""
        usual, nvml = list(dict.fromkeys(map(self.resolve, LIBRARY_FOLDERS))), self._drivers_copy(NVML)
        if nvml is None:
            return usual
        listed = [f"{folder}/{name}" for folder in usual for name in files.listdir(self.host(folder))]
        named = [path for path in (*self._cached("lib*"), *listed) if DRIVER_LIBRARY.match(path.rpartition("/")[2])]
        ours = [path for path in self._loadable(named) if version_of(path) and version_of(path) == version_of(nvml)]
        return list(dict.fromkeys([*map(os.path.dirname, (nvml, *ours)), *usual]))

    def libraries(self, pattern: str, below: str = "") -> list[str]:
        """Return the real files of the libraries that match, the driver's own folders first."""
        matches = [path for folder in self.library_folders for path in self.glob(os.path.join(folder, below), pattern)]
        return self._loadable(matches if below else [*matches, *self._cached(pattern)])

    def library(self, name: str) -> str | None:
        """Return the path on the node of the driver's library with this SONAME."""
        path = self._drivers_copy(name)
        return self.host(path) if path else None

    @property
    def library_version(self) -> str | None:
        return version_of(self.library(NVML) or "")

    @property
    def dev_root(self) -> str:
        """Return the root of the device nodes. A driver container has its own."""
        return self.path if os.path.exists(self.host("/dev/nvidiactl")) else "/"


def version_of(library: str) -> str | None:
    """Return the driver version in the name of a library's real file."""
    match = re.search(r"\.so\.(\d+\.[\d.]+)$", library)
    return match[1] if match else None


def find(path: str | None = None) -> DriverRoot:
    """Return the given root, or else the first known one that holds a driver, or else /."""
    if path:
        return DriverRoot(os.path.normpath(path))
    return next((root for root in map(DriverRoot, KNOWN_ROOTS) if root.library(NVML)), DriverRoot())


def _cached_paths(cache: str) -> tuple[str, ...]:
    """Return the paths in the linker's cache, in the order in which it tries those of one name.

    They are of every architecture, and may be gone. A cache that is missing or damaged has none, as for the linker.
    """
    try:
        status = os.stat(cache)
    except OSError:
        return ()
    return _read_cache(cache, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _read_cache(cache: str, _edition: tuple[int, int, int]) -> tuple[str, ...]:
    if not commands.which("ldconfig"):
        return ()
    return tuple(_CACHE_ENTRY.findall(commands.run(["ldconfig", "-p", "-C", cache], check=False).out))
