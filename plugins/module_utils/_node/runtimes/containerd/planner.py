"""Plan a run: which files to write, and whether the daemon needs a restart. Read-only."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

from ...._core import files, versions
from ...._core.attributes import Attributes
from ...._core.errors import GpuError
from ...._core.plan import Plan
from ...formats import tables
from ...host import own_files, state
from .. import oci_runtime, service
from ..containerd_shared import checks, config, cri, daemon, diff, disruption, settings, validation
from ..containerd_shared.config import Config
from ..containerd_shared.daemon import Daemon
from ..request import Request
from ..transaction.journal import Change, encode, missing_folders
from . import goal, record, undo
from .goal import Goal
from .journal import Journal
from .record import Record

CRI_SECONDS = 30
RESULT = {
    "configured": False,
    "reason": "",
    "restart_required": False,
    "restarted": False,
    "version": None,
    "config_path": None,
    "method": "none",
    "handlers": [],
}


def make(request: Request, *, check: bool) -> tuple[Plan, Journal | None]:
    """Applying the plan only fills in the journal, which is then carried out as a whole."""
    plan = Plan(result=dict(RESULT))
    present = request.state == "present"
    node = daemon.find(request.config_path, request.executable)
    if node is None:
        plan.result["reason"] = _why_no_containerd()
        if present and request.required:
            raise GpuError(f"{plan.result['reason']} If this node needs no handlers, set required=false.")
        return plan, None
    version = node.version()
    plan.result.update(version=version, config_path=node.config_path)
    kept = record.load(node.config_path)
    if present:
        checks.refuse_generated(node.config_path)
        own_files.refuse_anothers({config.drop_in_of(node.config_path)} - kept.written.keys())
    try:
        found = config.load(node.config_path, versions.key(version))
        if present and found.cri_disabled and not request.enable_cri and (reason := _why_no_cri_needed()):
            plan.result["reason"] = reason
            return plan, None
        if present:
            wanted = goal.present(found, node.executable, request, kept, check=check)
        else:
            wanted = goal.absent(found, node.executable, request, kept)
    except GpuError:
        # A config that we never touched has nothing to undo, whatever is wrong with it.
        if present or kept.written or os.path.exists(config.drop_in_of(node.config_path)):
            raise
        return plan, None
    plan.result.update(configured=present, method=wanted.method)
    plan.result["handlers"] = sorted(settings.from_dump(wanted.dump).handlers)
    plan.warnings += wanted.warnings
    if node.other_config:
        plan.warnings.append(f"This node's containerd reads {node.other_config}, so it is not restarted or asked.")
    journal = Journal(
        executable=node.executable,
        config_path=node.config_path,
        digest=validation.digest(wanted.dump),
        unit=node.unit or "",
    )
    if node.pid:
        _plan_restart(plan, journal, node, found, wanted, request)
    _plan_files(plan, journal, found, wanted, kept)
    oci_runtime.add_restart(plan, journal)
    return plan, journal if plan.steps else None


def _why_no_containerd() -> str:
    if name := daemon.distribution():
        return f"This node's only containerd belongs to {name}, which regenerates its config at each start."
    if daemon.has_docker():
        return "This node runs only Docker, which does not use containerd's handlers."
    return "containerd is not installed, or has no unit and is not running."


def _why_no_cri_needed() -> str | None:
    if name := daemon.distribution():
        return f"CRI is disabled in this containerd, and {name} runs its pods on a containerd of its own."
    if daemon.has_docker() and not daemon.has_kubelet():
        return "This is a Docker-only node (CRI is disabled and there is no kubelet), so containerd needs no handlers."
    return None


def _plan_restart(plan: Plan, journal: Journal, node: Daemon, found: Config, wanted: Goal, request: Request) -> None:
    journal.address = node.address or settings.address(wanted.dump)
    on_disk = settings.from_dump(wanted.dump)
    values = on_disk.pick(wanted.handlers, wanted.keys)
    live = _ask_daemon(journal.address, node, found, request)
    if request.state == "present":
        stale = live is None or not tables.same(live.pick(wanted.handlers, wanted.keys), values)
    else:
        stale = live is not None and any(name in live.handlers.keys() - on_disk.handlers for name in wanted.handlers)
    if not (stale or wanted.edits):
        return
    if not oci_runtime.note_restart(plan, journal, f"containerd (pid {node.pid})", allowed=request.restart):
        return
    if live:
        _require_base_specs(on_disk)
    serves_cri = settings.cri_enabled(wanted.dump)
    journal.restart = True
    journal.followers = service.followers(journal.unit)
    if serves_cri and (live or request.state == "present"):
        journal.expected = {"handlers": wanted.handlers, "keys": wanted.keys, "values": values}
    harm = disruption.of_restart(journal.unit, journal.followers, ends_cri=not serves_cri)
    if harm and not request.allow_disruption:
        raise GpuError(
            f"containerd needs a restart, which would {'; and '.join(harm)}. Drain the node, or run again with "
            "allow_disruption=true (gpu_allow_disruption)."
        )


def _require_base_specs(on_disk: settings.Settings) -> None:
    """The dump passes without these files, and no rollback of ours would bring CRI back."""
    for name, handler in on_disk.handlers.items():
        spec = handler.details.get("baseruntimespec")
        if spec and not os.path.isfile(spec):
            raise GpuError(
                f"The base_runtime_spec of handler {name}, {spec}, does not exist, so CRI would not load after a "
                "restart. Restore that file, or remove the setting."
            )


def _ask_daemon(address: str, node: Daemon, found: Config, request: Request) -> settings.Settings | None:
    try:
        return settings.from_daemon(cri.running_config(address, CRI_SECONDS))
    except cri.NotServedError as error:
        paths = [path for source in found.sources for path in (source.path, os.path.dirname(source.path))]
        if request.state == "present" and request.restart and not found.cri_disabled and node.started_after(paths):
            raise GpuError(
                f"{error} It has read the present config, so a restart would not help. "
                f"`journalctl -u {node.unit or 'containerd'} --grep 'failed to load plugin'` gives the cause."
            ) from None
        return None


def _plan_files(plan: Plan, journal: Journal, found: Config, wanted: Goal, kept: Record) -> None:
    """The record is written before the files that it describes, and removed after them."""
    running = _as_daemon_read(found, kept, journal.invocation)
    record_path = state.path(record.name(found.root.path))
    old_record = encode(files.read_bytes(record_path))
    journal.folders = sorted({*kept.folders, *missing_folders(list(wanted.edits))})
    if wanted.claims and wanted.edits:
        updated = undo.remembering(kept, found, wanted.edits, wanted.claims)
        updated.folders = journal.folders
        pending = {path: encode(found.content(path)) for path in wanted.edits}
        updated.running = {} if journal.restart or not journal.invocation else {**pending, **running}
        updated.invocation = journal.invocation if updated.running else ""
        journal.changes.append(Change(record_path, old_record, encode(updated.render()), old_record, 0o600))
    elif wanted.claims and kept.written and wanted.claims.enable_cdi != kept.claims.enable_cdi:
        noted = replace(kept, claims=replace(kept.claims, enable_cdi=wanted.claims.enable_cdi))
        change = Change(record_path, old_record, encode(noted.render()), old_record, 0o600)
        plan.add("record whether CDI is wanted", partial(journal.changes.append, change))
    if journal.restart:
        for path in running.keys() - wanted.edits.keys():
            journal.changes.append(Change(path, kept.written[path], kept.written[path], running[path]))
    for path, content in wanted.edits.items():
        old = found.content(path)
        fallback = running[path] if journal.restart and path in running else encode(old)
        change = Change(path, encode(old), encode(content), fallback, _mode(path, found.root.path))
        summary = f"{'remove' if content is None else 'write'} {path}"
        plan.add(summary, partial(journal.changes.append, change), diff.of_file(path, old, content))
    if not wanted.claims and old_record:
        change = Change(record_path, old_record, None, old_record, 0o600)
        plan.add(f"remove {record_path}", partial(journal.changes.append, change))


def _as_daemon_read(found: Config, kept: Record, invocation: str) -> dict[str, str | None]:
    """The files that the daemon runs with, where we have since edited them without a restart and nobody else has."""
    ours = all(encode(found.content(path)) == kept.written.get(path) for path in kept.running)
    return kept.running if ours and kept.invocation == invocation else {}


def _mode(*paths: str) -> int:
    """A new drop-in repeats settings of the root file, so it is as private as that."""
    return next((Attributes.of(path).mode_without_acl for path in paths if os.path.exists(path)), 0o644)
