"""From a request and the files on disk to the files that should be there, proved with containerd's binary."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from ...._core.errors import GpuError
from ...formats.tables import Table, subtable
from ..containerd_shared import checks, dump, handlers, pod_annotations, settings, validation
from ..containerd_shared.config import RUNTIMES, Config
from ..request import Request
from . import prepare, undo
from .previous import completed, taken_back
from .record import Claims, Record


@dataclass(frozen=True)
class Goal:
    edits: dict[str, bytes | None]
    """The files that differ from what is on disk."""
    dump: Table
    handlers: list[str]
    keys: list[str]
    """With `handlers`: what the daemon has to agree on."""
    method: str
    claims: Claims | None = None
    """None when we are leaving."""
    warnings: list[str] = field(default_factory=list)


def present(found: Config, executable: str, request: Request, kept: Record, *, check: bool) -> Goal:
    request = completed(found, request, kept)
    prepared = prepare.prepare(found, request)
    edit = handlers.add(taken_back(prepared.config, found, request, kept), request, kept.claims)
    edits = edit.config.changes_from(found)
    keys = validation.asked_keys(request)
    if prepared.on_purpose:
        before = dump.of_plan(executable, prepared.config)
    else:
        before = dump.of_file(executable, found.root.path)
    after = dump.of_plan(executable, edit.config) if edits else before
    validation.nothing_else_moved(before, after, request.handlers, keys)
    validation.request_holds(after, request)
    validation.default_exists(after)
    # In check mode the tasks that install the binaries have not run.
    if not check:
        require_binaries(request)
    warnings = checks.shadowed_settings(edit.config)
    warnings += pod_annotations.warnings(
        settings.from_dump(after).handlers, list(request.handlers), edit.claims.template
    )
    if request.spec_dirs and found.release < (1, 7):
        warnings.append("containerd 1.6 reads no CDI specs itself, so `spec_dirs` has no effect on it.")
    claims = replace(edit.claims, enable_cdi=request.enable_cdi)
    return Goal(edits, after, list(request.handlers), keys, edit.method, claims, warnings)


def absent(found: Config, executable: str, request: Request, kept: Record) -> Goal:
    config = undo.everything(found, kept)
    edits = config.changes_from(found)
    ours = found.cri_table(*(source for source in found.sources if source.path == found.drop_in))
    names = sorted({*request.handlers, *kept.claims.keys, *subtable(ours, RUNTIMES)})
    if not edits:
        return Goal({}, dump.of_file(executable, found.root.path), names, [], "none")
    after = dump.of_plan(executable, config)
    validation.default_exists(after)
    # Undoing a conversion, or disabling CRI again, is meant to move other settings.
    if config.version == found.version and config.cri_disabled == found.cri_disabled:
        validation.nothing_else_moved(dump.of_file(executable, found.root.path), after, names, validation.SETTING_PATHS)
    return Goal(
        edits, after, names, list(validation.SETTING_PATHS), "drop-in" if found.drop_in in edits else "in-place"
    )


def require_binaries(request: Request) -> None:
    for name, binary in request.handlers.items():
        if not (os.path.isfile(binary) and os.access(binary, os.X_OK)):
            raise GpuError(
                f"The binary of handler {name}, {binary}, is missing or not executable, so its containers could not "
                "start. Install it first (the nvidia_toolkit role does)."
            )
