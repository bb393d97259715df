"""One run of the crio_runtime module: which files to write, and whether the daemon needs a restart."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from ...._core import files
from ...._core.attributes import Attributes
from ...._core.errors import GpuError
from ...._core.plan import Plan, text_diff
from ...gpu import toolkit
from ...host import state
from .. import needed, oci_runtime, owner, paths, service
from ..containerd.record import DROP_IN_HEADER, is_operators
from ..request import Request
from ..transaction import flow
from ..transaction.journal import Change, decode, encode, missing_folders
from . import config, daemon, disruption, drop_in, low_level
from .config import Settings
from .journal import Journal

RECORD = "crio"
RESULT = {
    "configured": False,
    "reason": "",
    "restart_required": False,
    "restarted": False,
    "version": None,
    "config_path": None,
    "handlers": [],
}
OPENSHIFT = (
    "This is an OpenShift node, where a file that is edited by hand degrades the machine pool. "
    "Apply the MachineConfig that runtime_snippet renders."
)


@dataclass
class Record:
    taken: list[str] = field(default_factory=list)
    """Somebody else's handlers that we may shadow."""
    folders: list[str] = field(default_factory=list)
    listed: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """For each config of the NVIDIA runtime: the `program` that we added, and the `original` and `written` file."""


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    request = Request.from_params(params)
    why_needed = partial(needed.for_change, "crio", request)
    make = partial(
        oci_runtime.or_warn, partial(_make, request, check), "CRI-O", RESULT, why_needed, required=request.required
    )
    return flow.run(Journal, make, RESULT, params["bundle"], check=check)


def _make(request: Request, check: bool) -> tuple[Plan, Journal | None]:
    plan = Plan(result=dict(RESULT))
    present = request.state == "present"
    crio = daemon.find()
    if crio is None or owner.find() == "openshift":
        plan.result["reason"] = OPENSHIFT if crio else "CRI-O is not installed."
        if present and (crio or request.required):
            raise GpuError(plan.result["reason"])
        return plan, None
    if not crio.folder:
        raise GpuError("crio is started with an empty --config-dir, so it reads no drop-in. Name a folder.")
    version, path, record = crio.version(), crio.drop_in, _load_record()
    plan.result.update(version=version, config_path=path, configured=present)
    old = files.read_bytes(path)
    if old and not old.startswith(DROP_IN_HEADER.rstrip()):
        raise GpuError(f"{path} exists and is somebody else's. Move it away and run again.")
    others = config.with_file(config.read(crio.main, crio.folder), crio.main, path, None)
    theirs, ours = crio.settings(others, version), Settings()
    ours.update(old or b"", path)
    new = _present(theirs, ours, request, record, check) if present else None
    goal = crio.settings(config.with_file(others, crio.main, path, new), version)
    plan.result["handlers"] = sorted(goal.handlers)
    _review(goal, request, path)

    journal = Journal(unit=crio.service.unit or "", invocation=oci_runtime.invocation(crio.service))
    journal.check_command, journal.address = crio.check_command, goal.address
    journal.folders = record.folders = sorted({*record.folders, *missing_folders([path])})
    fallback = old
    if crio.service.pid:
        live = daemon.running(goal.address)
        _plan_restart(plan, journal, (live, goal, ours), request, version, edited=new != old)
        in_force = paths.real(ours.binaries).items() & paths.real(live.binaries).items()
        if journal.restart and ours.handlers and not in_force:
            # The daemon never ran with our drop-in, so that is no safe place to go back to.
            fallback = None
    changes = _low_level_changes(theirs, record, present)
    if new != old or fallback != old:
        changes.append(Change(path, encode(old), encode(new), encode(fallback), _mode(theirs)))
    _plan_files(plan, journal, changes, record if present else None, path)
    oci_runtime.add_restart(plan, journal)
    if present and plan.steps:
        daemon.validate(journal.check_command)
    return plan, journal if plan.steps else None


def _load_record() -> Record:
    try:
        return Record(**state.load(RECORD))
    except TypeError:
        raise GpuError(f"{state.path(RECORD)} is not a record of this release.") from None


def _present(theirs: Settings, ours: Settings, request: Request, record: Record, check: bool) -> bytes | None:
    for name in drop_in.conflicts(theirs, request.handlers):
        if name not in record.taken and not request.take_over:
            binary = theirs.binaries[name]
            whose = "the GPU Operator's" if is_operators(binary) else "somebody else's"
            raise GpuError(
                f"CRI-O's handler {name} in {theirs.origins.get(name, 'its defaults')} is {whose}: it runs {binary}. "
                "Set take_over=true (nvidia_runtime_take_over) to override it."
            )
        record.taken = sorted({*record.taken, name})
    if not check:
        oci_runtime.require_binaries(request.handlers)
    return drop_in.render(theirs, ours, request)


def _review(goal: Settings, request: Request, path: str) -> None:
    """Refuse what CRI-O would not start with, and what a later file or a flag would undo."""
    if goal.default_handler not in goal.handlers:
        raise GpuError(
            f"{goal.origins['default_runtime']} makes {goal.default_handler} the default handler, and CRI-O would not "
            "start without it. Choose another default, and run again."
        )
    if request.state == "absent":
        return
    lost = drop_in.conflicts(goal, request.handlers)
    lost += ["default_runtime"] if request.default_handler not in (None, goal.default_handler) else []
    lost += ["cdi_spec_dirs"] if request.spec_dirs and not paths.same(request.spec_dirs, goal.spec_dirs) else []
    if lost:
        raise GpuError(
            f"{goal.origins.get(lost[0], 'Another file')} sets {lost[0]} and outranks {path}. Remove that setting."
        )


def _plan_restart(
    plan: Plan,
    journal: Journal,
    settings: tuple[Settings, Settings, Settings],
    request: Request,
    version: str,
    *,
    edited: bool,
) -> None:
    """A reload would not do: it leaves a new handler without the monitor's defaults."""
    live, goal, ours = settings
    # The daemon reports the full path of a handler that has none in its file.
    journal.names = [
        name for name in sorted({*request.handlers, *ours.handlers}) if os.path.isabs(goal.binaries.get(name, "/"))
    ]
    journal.keys = ["default_handler"] if request.default_handler or ours.default_handler else []
    journal.keys += ["spec_dirs"] if request.spec_dirs or "cdi_spec_dirs" in ours.origins else []
    journal.expected = goal.pick(journal.names, journal.keys)
    if edited or live.pick(journal.names, journal.keys) != journal.expected:
        journal.followers = service.followers(journal.unit) if journal.unit else []
        harm = []
        if journal.unit and not request.allow_disruption:
            harm = disruption.of_restart(journal.unit, journal.followers, goal, version)
        required = request.required or (request.state == "present" and bool(needed.why_vital("crio")))
        oci_runtime.decide_restart(
            plan, journal, "to read its handlers", harm, allowed=request.restart, required=required
        )


def _low_level_changes(theirs: Settings, record: Record, present: bool) -> list[Change]:
    """Ours goes last in the list, so that no running container changes its runtime."""
    changes = []
    for path in (toolkit.CONFIG, toolkit.WRAPPER_CONFIG):
        old = new = files.read_bytes(path)
        kept = record.listed.get(path)
        if old is None:
            continue
        if present and not low_level.finds_one(old, path):
            program, names = theirs.binaries[drop_in.template(theirs)], low_level.listed(old, path)
            if program not in names:
                new = low_level.with_list(old, [*names, program])
                record.listed[path] = {"program": program, "original": encode(old), "written": encode(new)}
        elif not present and kept and old == decode(kept["written"]):
            new = decode(kept["original"])
        elif not present and kept and kept["program"] in (names := low_level.listed(old, path)):
            new = low_level.with_list(old, [name for name in names if name != kept["program"]])
        if new != old:
            changes.append(Change.of(path, old, new))
    return changes


def _plan_files(plan: Plan, journal: Journal, changes: list[Change], record: Record | None, ours: str) -> None:
    """The record is written before the files that it describes, and removed after them."""
    record_path = state.path(RECORD)
    old_record = files.read_bytes(record_path)
    new_record = state.render(asdict(record)).encode() if record else None
    if new_record and new_record != old_record and any(change.old != change.new for change in changes):
        journal.changes.append(Change.of(record_path, old_record, new_record, 0o600))
    journal.changes += changes
    for change in changes:
        if change.old != change.new:
            before, after = (_view(decode(each), change.path, ours) for each in (change.old, change.new))
            summary = f"{'remove' if change.new is None else 'write'} {change.path}"
            plan.add(summary, lambda: None, text_diff(change.path, before, after))
    if old_record and not record:
        plan.add(
            f"remove {record_path}", partial(journal.changes.append, Change.of(record_path, old_record, None, 0o600))
        )


def _view(content: bytes | None, path: str, ours: str) -> str:
    return drop_in.view(content, path) if path == ours else f"runtimes = {low_level.listed(content or b'', path)}\n"


def _mode(theirs: Settings) -> int:
    """The drop-in repeats settings of the default handler, so it is as private as their file."""
    source = theirs.origins.get(theirs.default_handler, "")
    return Attributes.of(source).mode_without_acl & 0o666 if os.path.isfile(source) else 0o644
