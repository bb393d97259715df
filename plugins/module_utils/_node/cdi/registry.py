"""What a runtime resolves from the spec folders, and what is wrong with it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._core import files
from ..._core.errors import GpuError, Refused
from ..gpu import kmod, pci
from . import document, health, schema
from .health import Problem
from .schema import Spec

SUFFIXES = (".yaml", ".json")


@dataclass
class Registry:
    specs: dict[str, Spec] = field(default_factory=dict)
    devices: dict[str, str] = field(default_factory=dict)
    """Qualified name to the file that provides it."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


def spec_files(folder: str) -> list[str]:
    paths = (os.path.join(folder, name) for name in files.listdir(folder) if name.endswith(SUFFIXES))
    return [path for path in paths if not os.path.isdir(path)]


def load(path: str, newest: str = schema.VERSIONS[-1]) -> Spec:
    data = files.read_bytes(path, document.MAX_BYTES)
    if data is None:
        raise Refused("it leads to no file")
    return schema.validate(document.parse(data), newest)


def inspect(spec_dirs: Sequence[str], newest: str, kind: str | None = None) -> Registry:
    """Resolve the folders, of which later ones win. `kind` must be on offer, or else nvidia.com/gpu if it is needed."""
    found = Registry()
    conflicts: dict[tuple[str, ...], list[str]] = defaultdict(list)
    spec_dirs = _distinct(spec_dirs)
    for folder in spec_dirs:
        for name, paths in _read_folder(folder, newest, found).items():
            found.devices[name] = paths[0]
            if len(paths) > 1:
                conflicts[tuple(paths)].append(name)
    for rivals, names in conflicts.items():
        # A conflict removes the device for good, even if a later folder defines it once.
        for name in names:
            found.devices.pop(name, None)
        message = f"{' and '.join(rivals)} define the same devices, so none resolves: {health.listing(names)}."
        found.problems.append(Problem("cdi-duplicate", rivals[0], f"{message} Keep one of the files."))
    winners = set(found.devices.values())
    for path, spec in found.specs.items():
        if path in winners:
            found.problems += health.problems(spec, path)
        elif not conflicts:
            message = f"{path} is overridden by another spec, and takes over if that one is missing after a boot."
            found.notes.append(Problem("cdi-shadowed", path, message))
    _expect(kind, spec_dirs, found)
    return found


def _distinct(folders: Sequence[str]) -> list[str]:
    """Return each folder once, at its last place, though it may be listed as both /run/cdi and /var/run/cdi."""
    real = [os.path.realpath(folder) for folder in folders]
    return [folder for at, folder in enumerate(folders) if real[at] not in real[at + 1 :]]


def _read_folder(folder: str, newest: str, found: Registry) -> dict[str, list[str]]:
    providers = defaultdict(list)
    for path in spec_files(folder):
        try:
            spec = found.specs[path] = load(path, newest)
        except GpuError as error:
            kind = "cdi-too-new" if isinstance(error, schema.TooNewError) else "cdi-unparsable"
            found.problems.append(Problem(kind, path, f"{path} cannot be loaded: {str(error).rstrip('.')}."))
            continue
        for device in spec["devices"]:
            providers[f"{spec['kind']}={device['name']}"].append(path)
    return providers


def _expect(kind: str | None, spec_dirs: Sequence[str], found: Registry) -> None:
    kinds = {spec["kind"]: path for path, spec in found.specs.items()}
    similar = [path for name, path in kinds.items() if "nvidia" in name.lower()]
    if kind is None:
        explained = len(found.specs) < sum(len(spec_files(folder)) for folder in spec_dirs)
        if explained or schema.MANAGEMENT_KIND in kinds or not (similar or kmod.loaded() or pci.gpus()):
            return
        kind = schema.GPU_KIND
    if kind not in kinds:
        others = f" Kinds found: {health.listing(kinds)}." if kinds else ""
        message = f"No spec of kind {kind} loads from {', '.join(spec_dirs)}.{others}"
        found.problems.append(Problem("cdi-missing", next(iter(similar), None), message))
