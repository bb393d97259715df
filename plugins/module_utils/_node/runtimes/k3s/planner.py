"""Plan a run on K3s or RKE2: which files to write, and whether the service needs a restart. Read-only."""

from __future__ import annotations

import contextlib
import os
from functools import partial

from ...._core import files, versions
from ...._core.errors import GpuError
from ...._core.plan import Plan, text_diff
from ...formats import tables
from ...formats.tables import Table
from ...host import own_files, state
from .. import oci_runtime
from ..containerd.goal import require_binaries
from ..containerd_shared import cri, diff, disruption, dump, pod_annotations, settings, validation
from ..containerd_shared.daemon import Daemon
from ..k3s_service import Service
from ..request import Request
from ..service import followers
from ..transaction.journal import Change, encode, missing_folders
from . import forecast, goal, record, template
from .goal import Goal
from .journal import JOURNALS, K3sJournal, essentials
from .record import Record

CRI_SECONDS = 30
RESULT = {
    "configured": False,
    "reason": "",
    "restart_required": False,
    "restarted": False,
    "distribution": None,
    "unit": None,
    "version": None,
    "config_path": None,
    "method": "none",
    "handlers": [],
}
Edits = dict[str, "bytes | None"]


def make(
    service: Service, asked: Request, *, copy_cri_table: bool | None, check: bool
) -> tuple[Plan, K3sJournal | None]:
    """Applying the plan only fills in the journal, which is then carried out as a whole."""
    plan = Plan(result={**RESULT, "distribution": service.label, "unit": service.unit})
    if service.problem:
        raise GpuError(service.problem)
    node = service.containerd()
    if node is None:
        plan.result["reason"] = _why_no_containerd(service)
        return plan, None
    version, kept, present = node.version(), record.load(service.program), asked.state == "present"
    plan.result.update(version=version, config_path=node.config_path, configured=present)
    if present:
        own_files.refuse_anothers(forecast.our_files(service.folder)[1])
    edits = without_ours(service.folder, kept)
    if not present and not _changed(edits) and kept == Record():
        return plan, None
    request = kept.completing(asked)
    ahead = forecast.make(
        service.folder, versions.key(version), service.search_path(), asked.handlers if present else {}
    )
    after = dump.of_plan(node.executable, ahead.config)
    if present:
        wanted = goal.make(ahead, request, copy_cri_table=copy_cri_table)
        after = _proved(node, wanted, after)
        # In check mode the tasks that install the binaries have not run.
        if not check:
            require_binaries(asked)
        edits[ahead.drop_in] = wanted.drop_in
        if wanted.template:
            edits[ahead.template_path] = wanted.template
        plan.result["method"] = wanted.method
        plan.warnings += wanted.warnings
        plan.warnings += pod_annotations.warnings(
            settings.from_dump(after).handlers, list(request.handlers), wanted.model
        )
    validation.default_exists(after)
    plan.result["handlers"] = sorted(settings.from_dump(after).handlers)
    edits = _changed(edits)
    journal = JOURNALS[service.program](unit=service.unit or "", address=node.address or "")
    if service.state not in ("inactive", "failed"):
        _plan_restart(plan, journal, service, node, request, after, bool(edits))
    _plan_files(plan, journal, edits, kept, request)
    oci_runtime.add_restart(plan, journal)
    return plan, journal if plan.steps else None


def _why_no_containerd(service: Service) -> str:
    if service.external:
        return f"{service.label} is set to `{service.external}`, so it runs no containerd of its own."
    return f"{service.label} has not started its containerd yet. It looks for NVIDIA's runtimes when it does."


def without_ours(folder: str, kept: Record) -> Edits:
    """Return each file that can hold something of ours, as it is without that. None stands for no file."""
    templates, drop_ins = forecast.our_files(folder)
    edits: Edits = {}
    for path in filter(os.path.exists, templates):
        theirs = template.without_ours(files.read_bytes(path) or b"")
        edits[path] = None if path in kept.created and theirs == template.BASE else theirs
    return {**edits, **{path: None for path in drop_ins if not own_files.is_anothers(path)}}


def _changed(edits: Edits) -> Edits:
    return {path: content for path, content in edits.items() if content != files.read_bytes(path)}


def _proved(node: Daemon, wanted: Goal, before: Table) -> Table:
    after = before if wanted.method == "detection" else dump.of_plan(node.executable, wanted.config)
    validation.nothing_else_moved(before, after, wanted.request.handlers, validation.asked_keys(wanted.request))
    validation.request_holds(after, wanted.request)
    return after


def _plan_restart(
    plan: Plan, journal: K3sJournal, service: Service, node: Daemon, request: Request, after: Table, edited: bool
) -> None:
    if service.state != "active" or not node.pid:
        raise GpuError(
            f"{service.label} is {service.state} and its containerd is {'running' if node.pid else 'not running'}, so "
            f"a change could not be checked. Let it finish starting, or stop it: see `journalctl -u {service.unit}`."
        )
    journal.handlers, journal.keys = list(request.handlers), validation.asked_keys(request)
    journal.values = essentials(settings.from_dump(after), journal.handlers, journal.keys)
    live = settings.from_daemon(cri.running_config(journal.address, CRI_SECONDS))
    stale = not tables.same(essentials(live, journal.handlers, journal.keys), journal.values)
    if not stale and not (edited and _takes_effect(node, after)):
        return
    if not oci_runtime.note_restart(plan, journal, service.label, allowed=request.restart):
        return
    journal.restart, journal.followers = True, followers(journal.unit)
    harm = ["interrupt this node's control plane"] if service.is_server else []
    harm += disruption.of_restart(journal.unit, journal.followers, ends_cri=False)
    if harm and not request.allow_disruption:
        raise GpuError(
            f"{service.unit} needs a restart, which would {'; and '.join(harm)}. Run again with allow_disruption=true "
            "(gpu_allow_disruption), or with restart=false (nvidia_runtime_restart) and restart it yourself."
        )


def _takes_effect(node: Daemon, after: Table) -> bool:
    """An edit needs no restart if the config stays the same, as when an upgrade has made our template needless."""
    with contextlib.suppress(GpuError):
        return validation.digest(dump.of_file(node.executable, node.config_path)) != validation.digest(after)
    return True


def _plan_files(plan: Plan, journal: K3sJournal, edits: Edits, kept: Record, request: Request) -> None:
    """The record is written before the files that it describes, and removed after them."""
    path = state.path(journal.KIND)
    old_record, present = files.read_bytes(path), request.state == "present"
    running = kept.running if kept.invocation == journal.invocation else {}
    written = [name for name, content in edits.items() if content is not None]
    new = [name for name in written if name.endswith(".tmpl") and not os.path.exists(name)]
    created = sorted(
        name for name in {*kept.created, *new, *missing_folders(written)} if edits.get(name, b"") is not None
    )
    journal.folders = [name for name in created if not name.endswith(".tmpl")]
    waits = bool(journal.invocation) and not journal.restart
    if edits and (present or waits):
        pending = {**{name: encode(files.read_bytes(name)) for name in edits}, **running} if waits else {}
        updated = Record(
            request.handlers,
            request.container_annotations,
            request.spec_dirs,
            request.default_handler,
            created,
            pending,
            journal.invocation if waits else "",
        )
        journal.changes.append(Change.of(path, old_record, updated.render(), 0o600))
    for name in dict.fromkeys([*edits, *(running if journal.restart else ())]):
        old = files.read_bytes(name)
        fallback = running[name] if journal.restart and name in running else encode(old)
        change = Change(name, encode(old), encode(edits.get(name, old)), fallback, 0o600)
        if name in edits:
            summary = f"{'remove' if edits[name] is None else 'write'} {name}"
            plan.add(summary, partial(journal.changes.append, change), _diff(name, old, edits[name]))
        else:
            journal.changes.append(change)
    if not present and old_record and not waits:
        plan.add(f"remove {path}", partial(journal.changes.append, Change.of(path, old_record, None, 0o600)))


def _diff(path: str, old: bytes | None, new: bytes | None) -> dict[str, str]:
    """A template can hold registry passwords, so only the names of our tables and keys are shown."""
    if not path.endswith(".tmpl"):
        return diff.of_file(path, old, new)
    return text_diff(path, template.outline(old or b""), template.outline(new or b""))
