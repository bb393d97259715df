"""Check with containerd's own dump that an edit does what was asked, and nothing else."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable

from ...._core.errors import GpuError
from ...formats import tables
from ...formats.tables import Path, Table
from ..request import Request
from . import settings
from .config import DEFAULT_NAME, RUNTIMES, describe_all

SETTING_PATHS: dict[str, Path] = {
    "default_handler": DEFAULT_NAME,
    "enable_cdi": ("enable_cdi",),
    "spec_dirs": ("cdi_spec_dirs",),
}


def asked_keys(request: Request) -> list[str]:
    """The CDI switch always has a value in the end, whether it is given or kept."""
    decided = ("enable_cdi", *request.take_back)
    return [key for key in SETTING_PATHS if key in decided or getattr(request, key) is not None]


def nothing_else_moved(before: Table, after: Table, handlers: Iterable[str], keys: Iterable[str]) -> None:
    paths = [(*RUNTIMES, name) for name in handlers] + [SETTING_PATHS[key] for key in keys]
    allowed = [settings.cri_path(after) + path for path in paths]
    moved = tables.differences(tables.without_zeros(before), tables.without_zeros(after))
    others = [path for path in moved if not any(tables.within(path, prefix) for prefix in allowed)]
    if others:
        raise GpuError(
            f"containerd's own dump shows that the edit would also change {describe_all(others)}. "
            "Make the change by hand."
        )


def request_holds(dump: Table, request: Request) -> None:
    found = settings.from_dump(dump)
    binaries = {name: handler.binary for name, handler in found.handlers.items() if handler.runtime_type}
    missing = [f"handler {name}" for name, binary in request.handlers.items() if binaries.get(name) != binary]
    for name, globs in request.container_annotations.items():
        if name in found.handlers and not set(globs) <= set(found.handlers[name].container_annotations):
            missing.append(f"container_annotations of {name}")
    for key in SETTING_PATHS:
        wanted, value = getattr(request, key), getattr(found, key)
        has_setting = key == "default_handler" or found.enable_cdi is not None or bool(found.spec_dirs)
        if has_setting and None not in (wanted, value) and wanted != value:
            missing.append(key)
    if missing:
        raise GpuError(
            f"containerd's own dump shows that these would not be as asked: {', '.join(missing)}. "
            "Look for another table or imported file that sets them."
        )


def default_exists(dump: Table) -> None:
    """The dump succeeds without a default handler, but CRI does not load."""
    found = settings.from_dump(dump)
    if settings.cri_enabled(dump) and found.default_handler not in found.handlers:
        raise GpuError(
            f"The default handler {found.default_handler!r} would not exist, so CRI could not load. "
            "Set `default_runtime_name` to another handler first."
        )


def digest(dump: Table) -> str:
    return hashlib.sha256(json.dumps(tables.without_zeros(dump), sort_keys=True, default=str).encode()).hexdigest()
