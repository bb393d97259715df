"""Read CRI-O's config files, and merge them as CRI-O does."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...._core import commands, files, versions
from ...._core.errors import Refused
from ...cdi.schema import SPEC_DIRS
from ...formats import toml_reader
from .. import paths

DROP_IN = "zz-gpu-node.conf"
DEFAULT_SOCKET = "/var/run/crio/crio.sock"
VERSION_FILES = {"version_file": "/var/run/crio/version", "version_file_persist": ""}
FIRST_WITH_CRUN = (1, 31)
MAX_FILES = 1000
MAX_FOLDER_DEPTH = 16


@dataclass
class Settings:
    handlers: dict[str, dict[str, Any]] = field(default_factory=dict)
    default_handler: str = ""
    spec_dirs: list[str] = field(default_factory=lambda: list(SPEC_DIRS))
    address: str = DEFAULT_SOCKET
    version_files: dict[str, str] = field(default_factory=VERSION_FILES.copy)
    origins: dict[str, str] = field(default_factory=dict)
    """This names the file that had the last word on each handler, and on "default_runtime" and "cdi_spec_dirs"."""

    @property
    def binaries(self) -> dict[str, str]:
        """Return each handler's program. CRI-O looks up a handler without a path under its own name."""
        return {name: str(table.get("runtime_path") or name) for name, table in self.handlers.items()}

    def update(self, content: bytes, path: str) -> None:
        """Merge a file in. A handler's table replaces an earlier one of its name as a whole."""
        crio = _typed(toml_reader.parse(content, path), "crio", dict, path) or {}
        runtime = _typed(crio, "runtime", dict, path) or {}
        handlers = _typed(runtime, "runtimes", dict, path) or {}
        self.handlers.update({name: _typed(handlers, name, dict, path) for name in handlers})
        self.default_handler = _typed(runtime, "default_runtime", str, path) or self.default_handler
        if (folders := _typed(runtime, "cdi_spec_dirs", list, path)) is not None:
            self.spec_dirs = list(map(str, folders))
        self.address = _typed(_typed(crio, "api", dict, path) or {}, "listen", str, path) or self.address
        for key in VERSION_FILES:
            if (named := _typed(crio, key, str, path)) is not None:
                self.version_files[key] = named
        keys = {key.lower() for key in runtime} & {"default_runtime", "cdi_spec_dirs"}
        self.origins.update(dict.fromkeys({*handlers, *keys}, path))

    def pick(self, names: list[str], keys: list[str]) -> dict[str, Any]:
        """Return the part that a run answers for, as plain data with real paths."""
        handlers = {name: paths.real(self.binaries.get(name)) for name in names}
        return {"handlers": handlers, **{key: paths.real(getattr(self, key)) for key in keys}}


def built_in(version: str) -> str:
    return "crun" if versions.key(version) >= FIRST_WITH_CRUN else "runc"


def merge(sources: dict[str, bytes], version: str) -> Settings:
    name = built_in(version)
    handler = {
        "runtime_root": f"/run/{name}",
        "monitor_env": [f"PATH={commands.SYSTEM_PATH}"],
    }
    found = Settings({name: handler}, name)
    for path, content in sources.items():
        found.update(content, path)
    return found


def read(main: str, folder: str) -> dict[str, bytes]:
    """Return the files in the order of reading. In the folder that is every file, whatever its name."""
    found: dict[str, bytes] = {}
    for path in filter(None, [main, *_walk(folder, 0)]):
        if len(found) >= MAX_FILES:
            raise Refused(f"{folder} has more files than the limit of {MAX_FILES}.")
        if (content := files.read_bytes(path)) is not None:
            found[path] = content
    return found


def with_file(sources: dict[str, bytes], main: str, path: str, content: bytes | None) -> dict[str, bytes]:
    merged = {**sources, path: content}
    order = sorted(merged, key=lambda each: (each != main, each.split(os.sep)))
    return {each: data for each in order if (data := merged[each]) is not None}


def _walk(folder: str, depth: int) -> Iterator[str]:
    if depth > MAX_FOLDER_DEPTH:
        raise Refused(f"{folder} lies deeper than the limit of {MAX_FOLDER_DEPTH} folders.")
    for name in files.listdir(folder):
        path = os.path.join(folder, name)
        yield from _walk(path, depth + 1) if os.path.isdir(path) and not os.path.islink(path) else [path]


def _typed(table: dict[str, Any], key: str, kind: type, path: str) -> Any:
    """Return a member of that type. CRI-O takes the names of its fields in any letter case."""
    value = table.get(key, next((value for name, value in table.items() if name.lower() == key), None))
    if value is not None and not isinstance(value, kind):
        raise Refused(f"{key} in {path} has the wrong type. Fix it and run again.")
    return value
