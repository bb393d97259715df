"""Render a layout as the ConfigMap of the GPU Operator's vGPU device manager or MIG manager."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..._core.errors import Refused
from ..._core.yaml_writer import to_yaml
from ..._node.gpu import pci
from ..._node.partitions import config_files, request
from ..._node.partitions.request import Entry, Kind
from ..client import objects
from ..client.kubectl import Object

CONFIG = "gpu-node"
# The Operator gives this one to every node that can do MIG and has no config.
ALL_DISABLED = {"all-disabled": [{"devices": "all", "mig-enabled": False}]}
MAX_INDEX = 63
TIME_SLICED = re.compile(r"[A-Z0-9]+(-[A-Za-z]+)*-[0-9]+[ABCQ]")
MIG_BACKED = re.compile(r"([A-Z0-9]+-[1-9]-[0-9]+[ABCQ])(ME|NOME|MEALL|GFX)?")
PROFILE = re.compile(r"([0-9]+c\.)?[0-9]+g\.[0-9]+gb([+-][a-z][a-z0-9.,+-]*)?")


def render(kind: Kind, entries: Sequence[Entry], namespace: str) -> tuple[Object, list[str]]:
    """Return it and warnings. It is named after its content, as the managers read it only at a start or a new label."""
    for name in (name for entry in entries for name in entry.gpus or ()):
        if not name.isdigit() or int(name) > MAX_INDEX:
            raise Refused(
                f"The {kind.title} layout names the GPU {name}. The GPU Operator's config serves many nodes, and knows "
                f"a GPU only by its model and its index. Use device_filter, or indexes from 0 to {MAX_INDEX}."
            )
    ordered = sorted(entries, key=_rank)
    warnings = _compare(kind, entries, ordered)
    configs = {CONFIG: [_item(kind, entry) for entry in ordered], **(ALL_DISABLED if kind.has_mode else {})}
    text = to_yaml({"version": "v1", kind.section: configs})
    name = f"{CONFIG}-{kind.title.lower()}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    return objects.make("v1", "ConfigMap", name, namespace, data={config_files.KEY: text}), warnings


def words(written: str) -> list[str]:
    """Return the words of a type's name. Resource names have underscores for its blanks."""
    return re.split("[ _]+", written.upper())


def type_name(written: str) -> str:
    """Return what the device manager takes: only the last word of a type's name, in NVIDIA's letter case."""
    name = words(written)[-1].replace("-ADA-", "-Ada-")
    if not TIME_SLICED.fullmatch(name) and not MIG_BACKED.fullmatch(name):
        raise Refused(f"The GPU Operator does not take {written} as a vGPU type. Write a name such as A100-4C.")
    return name


def _profile(written: str) -> str:
    if not PROFILE.fullmatch(written.lower()):
        raise Refused(f"The GPU Operator does not take {written} as a MIG profile. Write a name such as 3g.20gb.")
    return written.lower()


def _rank(entry: Entry) -> tuple[bool, ...]:
    """Return a key that puts specific entries last, since upstream lets the last match win. A file keeps its order."""
    return max(request.specificity(entry, device) for device in entry.device_ids or (0,)) if entry.strict else ()


def _compare(kind: Kind, entries: Sequence[Entry], ordered: Sequence[Entry]) -> list[str]:
    """Try both on a node of each model that is named, which also finds two entries for one GPU."""
    count = 2 + max((int(name) for entry in entries for name in entry.gpus or ()), default=0)
    models = {(device, 0) for entry in entries for device in entry.device_ids or (0,)}
    as_file = [replace(entry, strict=False) for entry in ordered]
    overlap = False
    for device, board in sorted(models | {pair for entry in entries for pair in entry.subsystems}):
        gpus = [pci.Device(str(index), device) for index in range(count)]
        boards = dict.fromkeys((gpu.address for gpu in gpus), board).__getitem__
        claimed = [gpu for entry in as_file for gpu in request.matches(entry, gpus, {}, boards)]
        if not claimed:
            continue
        overlap = overlap or len(claimed) > len(set(claimed))
        ours, theirs = (request.resolve(list(each), gpus, {}, boards) for each in (entries, as_file))
        if {address: replace(entry, strict=False) for address, entry in ours.items()} != theirs:
            raise Refused(
                f"No order of the {kind.title} layout's entries means the same to the GPU Operator. "
                "Give filters with a subsystem id entries of their own."
            )
    warning = (
        f"Several {kind.title} entries match one GPU. The GPU Operator applies each in turn, so each must be possible "
        "on that GPU, and it is partitioned anew whenever they are applied. Entries that do not overlap avoid that."
    )
    return [warning] if overlap else []


def _item(kind: Kind, entry: Entry) -> Object:
    counts: Counter[str] = Counter()
    for name, count in entry.counts.items():
        counts[_profile(name) if kind.has_mode else type_name(name)] += count
    if len({bool(MIG_BACKED.fullmatch(name)) for name in counts}) > 1:
        raise Refused(f"A GPU cannot have both time-sliced and MIG-backed vGPUs: {', '.join(counts)}.")
    filters = [
        f"0x{device:04X}10DE{board}"
        for device in entry.device_ids
        for board in [f":0x{board:08X}" for each, board in entry.subsystems if each == device] or [""]
    ]
    return {
        **({"device-filter": filters} if filters else {}),
        "devices": "all" if entry.gpus is None else [int(name) for name in entry.gpus],
        **({"mig-enabled": entry.enabled} if kind.has_mode else {}),
        **({kind.file_counts: dict(counts)} if entry.enabled else {}),
    }
