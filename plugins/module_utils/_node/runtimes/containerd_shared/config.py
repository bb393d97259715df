"""Load a root config file and its imports in containerd's order."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping
from dataclasses import dataclass

from ...._core import files
from ...._core.errors import Refused
from ...formats import tables, toml_editor, toml_reader
from ...formats.tables import Path, Table

MAX_FILE_BYTES = 256 * 1024
MAX_TOTAL_BYTES = 1024 * 1024
MAX_FILES = 100

CRI_V1 = "cri"
CRI_V2 = "io.containerd.grpc.v1.cri"
CRI_V3 = "io.containerd.cri.v1.runtime"
CRI_IMAGES = "io.containerd.cri.v1.images"
CRI_IDS = (CRI_V1, CRI_V2, CRI_V3, CRI_IMAGES)

RUNTIMES = ("containerd", "runtimes")
DEFAULT_NAME = ("containerd", "default_runtime_name")
BINARY = ("options", "BinaryName")
RUNC_TYPE = "io.containerd.runc.v2"
_ANNOTATIONS = ("container_annotations", "pod_annotations")

# A diff shows these.
_TOP = ("version", "imports", "disabled_plugins", "required_plugins")
_SETTINGS = (("enable_cdi",), ("cdi_spec_dirs",), DEFAULT_NAME)
_HANDLER_KEYS = ("runtime_type", "base_runtime_spec", "sandbox_mode", "sandboxer", "BinaryName", *_ANNOTATIONS)


@dataclass(frozen=True)
class Source:
    path: str
    content: bytes | None
    """This is None for a root file that does not exist."""
    data: Table

    @property
    def plugins(self) -> Table:
        return tables.subtable(self.data, ("plugins",))


@dataclass(frozen=True)
class Config:
    release: tuple[int, ...]
    """A containerd of this version reads it."""
    sources: list[Source]
    edits: Mapping[str, bytes | None]
    """This content stands in for what is on disk. None stands for a removed file."""

    @property
    def root(self) -> Source:
        return self.sources[0]

    @property
    def merges(self) -> bool:
        """Return whether plugin tables merge key by key. On 1.x the last file's table replaces the others."""
        return self.release >= (2,)

    @property
    def version(self) -> int:
        """Return the format version in force. Before 2.3 the last file that states one decides for all."""
        sources = [self.root] if self.release >= (2, 3) else self.sources
        stated = [source.data["version"] for source in sources if source.data.get("version")]
        return int(stated[-1]) if stated else 1

    @property
    def cri_path(self) -> Path:
        """Return the table in which this containerd looks for handlers."""
        new_style = any(tables.get(source.plugins, (CRI_V3, *RUNTIMES)) for source in self.sources)
        if self.merges and (self.version >= 3 or new_style):
            return ("plugins", CRI_V3)
        return ("plugins", CRI_V1 if self.version == 1 else CRI_V2)

    @property
    def cri_sources(self) -> list[Source]:
        """Return the files whose CRI table is in force."""
        found = [source for source in self.sources if any(name in source.plugins for name in self._cri_names)]
        return found if self.merges else found[-1:]

    @property
    def cri_disabled(self) -> bool:
        return any(name in CRI_IDS for source in self.sources for name in source.data.get("disabled_plugins", []))

    @property
    def drop_in(self) -> str:
        return drop_in_of(self.root.path)

    @property
    def drop_in_import(self) -> str:
        """Return a pattern, because a plain import stops containerd once its file is gone."""
        return self.drop_in.removesuffix(".toml") + "*.toml"

    @property
    def _cri_names(self) -> tuple[str, ...]:
        return (CRI_V2, CRI_V3) if self.merges else self.cri_path[1:]

    def _source(self, path: str) -> Source | None:
        return next((source for source in self.sources if source.path == path), None)

    def cri_table(self, *sources: Source) -> Table:
        """Return what some files say to CRI, merged."""
        return tables.merged(*(tables.subtable(item.plugins, (name,)) for item in sources for name in self._cri_names))

    def loads(self, path: str) -> bool:
        return self._source(path) is not None

    def content(self, path: str) -> bytes | None:
        loaded = self._source(path)
        return loaded.content if loaded else _read(path, self.edits)

    def data(self, path: str) -> Table:
        """Return a file's data, as a copy that the caller may change."""
        loaded = self._source(path)
        return tables.merged(loaded.data) if loaded else toml_reader.parse(self.content(path) or b"", path)

    def changes_from(self, found: Config) -> dict[str, bytes | None]:
        """Return the files that differ. The root comes last, so it never imports a file that is yet to come."""
        paths = sorted(self.edits, key=lambda path: path == self.root.path)
        return {path: self.edits[path] for path in paths if self.edits[path] != found.content(path)}

    def with_content(self, path: str, content: bytes | None) -> Config:
        if content == self.content(path):
            return self
        return load(self.root.path, self.release, {**self.edits, path: content})

    def with_data(self, path: str, data: Table) -> Config:
        if tables.same(data, self.data(path)):
            return self
        return self.with_content(path, toml_editor.rewrite(self.content(path) or b"", data, path))


def load(root: str, release: tuple[int, ...], edits: Mapping[str, bytes | None] | None = None) -> Config:
    edits = edits or {}
    sources = []
    importers = {root: ""}
    queue = [root]
    size = 0
    while queue:
        path = queue.pop(0)
        content = _read(path, edits)
        if content is None and path != root:
            raise Refused(
                f"{importers[path]} imports {path}, which does not exist, so containerd cannot start. "
                "Restore that file, or remove it from `imports`."
            )
        size += len(content or b"")
        if size > MAX_TOTAL_BYTES:
            raise Refused(f"{root} and its imports are larger than the limit of {MAX_TOTAL_BYTES // 1024} KiB.")
        source = Source(path, content, toml_reader.parse(content or b"", path))
        _check_types(source)
        sources.append(source)
        for entry in source.data.get("imports", []):
            for found in _resolve(entry, path, release, edits):
                if found not in importers:
                    importers[found] = path
                    queue.append(found)
            if len(importers) > MAX_FILES:
                raise Refused(f"{root} and its imports are more than the limit of {MAX_FILES} files.")
    return Config(release, sources, edits)


def drop_in_of(root: str) -> str:
    """Return our own file. Its name sorts after the numbered ones that other tools write."""
    return os.path.join(os.path.dirname(root), "conf.d", "zz-gpu-node.toml")


def describe(path: Path) -> str:
    """Return the name of a setting for a message. The keys below a registry table can be URLs with passwords."""
    return toml_editor.dotted(path[: path.index("registry") + 2] if "registry" in path else path)


def describe_all(paths: list[Path]) -> str:
    names = list(dict.fromkeys(map(describe, paths)))
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def view(name: str, content: bytes | None) -> str:
    """Return chosen settings of a file for a diff. Its text could hold a secret."""
    data = toml_reader.parse(content or b"", name)
    lines = [f"{key} = {toml_editor.render(data[key])}" for key in _TOP if key in data]
    for plugin in (CRI_V1, CRI_V2, CRI_V3):
        section: Path | None = None
        for path, value in tables.leaves(tables.subtable(data, ("plugins", plugin))):
            if path not in _SETTINGS and not tables.within(path, RUNTIMES):
                continue
            if path[:-1] != section:
                section = path[:-1]
                lines.append(f"[{toml_editor.dotted(('plugins', plugin, *section))}]")
            harmless = path in _SETTINGS or path[-1] in _HANDLER_KEYS or isinstance(value, bool) or not value
            lines.append(
                f"  {toml_editor.dotted(path[-1:])} = {toml_editor.render(value) if harmless else '(not shown)'}"
            )
    return "".join(line + "\n" for line in lines)


def _read(path: str, edits: Mapping[str, bytes | None]) -> bytes | None:
    return edits[path] if path in edits else files.read_bytes(path, MAX_FILE_BYTES)


def _check_types(source: Source) -> None:
    version = source.data.get("version", 1)
    if isinstance(version, bool) or not isinstance(version, int) or version < 0:
        raise Refused(f"`version` in {source.path} must be a number without quotes, such as `version = 2`.")
    for key in ("imports", "disabled_plugins", "required_plugins"):
        value = source.data.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, str) and "\0" not in item for item in value):
            raise Refused(f"`{key}` in {source.path} must be a list of strings.")
    expected: list[Path] = [("plugins",)]
    for name in (CRI_V1, CRI_V2, CRI_V3):
        runtimes = ("plugins", name, *RUNTIMES)
        expected += [runtimes[:2], runtimes[:3], runtimes]
        for handler in tables.subtable(source.data, runtimes):
            expected += [(*runtimes, handler), (*runtimes, handler, "options")]
    for path in expected:
        if not isinstance(tables.get(source.data, path), (dict, type(None))):
            raise Refused(f"{describe(path)} in {source.path} must be a table.")


def _resolve(entry: str, importer: str, release: tuple[int, ...], edits: Mapping[str, bytes | None]) -> list[str]:
    """Return the files that an entry of `imports` names. Older releases take a relative pattern from the cwd."""
    from_importer = "*" not in entry or release >= (1, 7, 16) or (1, 6, 29) <= release < (1, 7)
    path = os.path.normpath(os.path.join(os.path.dirname(importer) if from_importer else "/", entry))
    if "*" not in path:
        return [path]
    found = ["/"]
    for part in path.strip("/").split("/"):
        found = [match for folder in found for match in _matches(folder, part, edits)]
        if len(found) > MAX_FILES:
            raise Refused(f"An import of {importer} matches more than the limit of {MAX_FILES} files.")
    return [match for match in found if edits.get(match, b"") is not None]


def _matches(folder: str, pattern: str, edits: Mapping[str, bytes | None]) -> list[str]:
    """Return the folder's entries that match. As in Go, a star also matches names that start with a dot."""
    prefix = folder.rstrip("/") + "/"
    planned = {path[len(prefix) :].split("/")[0] for path in edits if path.startswith(prefix)}
    names = sorted(planned.union(files.listdir(folder)))
    return [prefix + name for name in names if fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))]
