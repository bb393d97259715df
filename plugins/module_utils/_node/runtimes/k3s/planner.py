"""Plan a transaction for K3s or RKE2: which files to write, and whether to restart the service."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ...._core import files, versions
from ...._core.errors import Failed, GpuError, Refused
from ...formats import tables
from ...formats.tables import Table
from ...host import own_files, records
from .. import oci_runtime, paths, stored
from ..containerd_shared import config, daemon, dump, pod_annotations, settings
from ..containerd_shared.daemon import Daemon
from ..k3s_service import Service
from ..request import Request, StoredRequest
from ..transaction.journal import Change, Journal, missing_folders
from ..transaction.planning import Transaction
from . import forecast, goal, template
from .goal import Goal

CRI_SECONDS = 30
RECORDS = {"k3s": records.K3S, "rke2": records.RKE2}
Edits = dict[str, "bytes | None"]


def essentials(found: settings.Settings, names: Iterable[str], keys: Iterable[str]) -> tables.Table:
    """Return what the daemon has to agree on. Other keys of a handler that K3s writes vary with its release."""
    picked: tables.Table = paths.real(found.pick([], keys))
    for name in names:
        handler = found.handlers.get(name)
        picked[f"handler {name}"] = handler and {
            "binary": paths.real(handler.binary),
            "systemd_cgroup": bool(handler.options.get("SystemdCgroup")),
            "container_annotations": handler.container_annotations,
        }
    return picked


@dataclass
class K3sJournal(Journal):
    """The config exists only once the service has started, so only the daemon can verify a change."""

    KIND = "k3s"
    LABEL = "K3s"
    RESTART_SECONDS = 600

    address: str = ""
    handlers: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def check_health(self, require_alive: Callable[[], None]) -> None:
        live = settings.from_daemon(daemon.running_config(self.address, self.COMEBACK_SECONDS, require_alive))
        found = essentials(live, self.handlers, self.keys)
        wrong = [name for name, value in self.values.items() if not tables.same(found[name], value)]
        if wrong:
            raise Failed(
                f"{self.LABEL} came back, but its containerd reports other settings than planned: {', '.join(wrong)}. "
                "Look at its template, and at the PATH of its unit."
            )

    def await_daemon(self) -> str:
        daemon.running_config(self.address, self.COMEBACK_SECONDS)
        return "running"


class Rke2Journal(K3sJournal):
    KIND = "rke2"
    LABEL = "RKE2"


JOURNALS = {kind.KIND: kind for kind in (K3sJournal, Rke2Journal)}


@dataclass(frozen=True)
class Record(StoredRequest):
    created: list[str] = field(default_factory=list)
    """We created these templates and folders."""
    running: dict[str, str | None] = field(default_factory=dict)
    """After an edit without a restart, this has the files as the service read them, encoded."""
    invocation: str = ""
    """`running` applies to this start of the unit."""


def load_record(program: str) -> Record:
    return stored.load(RECORDS[program], Record)


def make(service: Service, asked: Request, *, check: bool) -> Transaction[K3sJournal]:
    if service.problem:
        raise Refused(service.problem)
    journal = JOURNALS[service.program](unit=service.unit or "")
    transaction = Transaction(journal, result={"distribution": service.label, "unit": service.unit})
    node = service.containerd()
    if node is None:
        transaction.reason = _why_no_containerd(service)
        return transaction
    version, recorded = node.version(), load_record(service.program)
    journal.address, transaction.configured = node.address or "", asked.present
    transaction.result.update(version=version, config_path=node.config_path)
    if asked.present:
        own_files.refuse_anothers(forecast.our_files(service.folder)[1])
    edits = without_ours(service.folder, recorded)
    if not asked.present and not changed(edits) and recorded == Record():
        return transaction
    request = recorded.completing(asked)
    coming = asked.handlers if asked.present else {}
    ahead = forecast.make(service.folder, versions.key(version), service.search_path(), coming)
    after = dump.of_plan(node.executable, ahead.config)
    if asked.present:
        wanted = goal.make(ahead, request)
        after = _verified(node, wanted, after)
        if not check:
            oci_runtime.require_binaries(asked.handlers)
        edits[ahead.drop_in] = wanted.drop_in
        if wanted.template:
            edits[ahead.template_path] = wanted.template
        transaction.result["method"] = wanted.method
        transaction.warnings += wanted.warnings
        transaction.warnings += pod_annotations.warnings(
            settings.from_dump(after).handlers, list(request.handlers), wanted.model
        )
    dump.require_default_handler(after)
    transaction.result["handlers"] = sorted(settings.from_dump(after).handlers)
    edits = changed(edits)
    if service.state not in ("inactive", "failed"):
        _plan_restart(transaction, service, node, request, after, bool(edits))
    _plan_edits(transaction, edits, recorded, request)
    return transaction


def _why_no_containerd(service: Service) -> str:
    if service.external:
        return f"{service.label} is set to `{service.external}`, so it runs no containerd of its own."
    return f"{service.label} has not started its containerd yet. It looks for NVIDIA's runtimes when it does."


def without_ours(folder: str, recorded: Record) -> Edits:
    """Return each file that can hold something of ours, as it is without that. None stands for no file."""
    templates, drop_ins = forecast.our_files(folder)
    edits: Edits = {}
    for path in filter(os.path.exists, templates):
        theirs = template.without_ours(files.read_bytes(path) or b"")
        edits[path] = None if path in recorded.created and theirs == template.BASE else theirs
    return {**edits, **{path: None for path in drop_ins if not own_files.is_anothers(path)}}


def changed(edits: Edits) -> Edits:
    return {path: content for path, content in edits.items() if content != files.read_bytes(path)}


def _verified(node: Daemon, wanted: Goal, before: Table) -> Table:
    after = before if wanted.method == "detection" else dump.of_plan(node.executable, wanted.config)
    dump.require_nothing_else_moved(before, after, wanted.request.handlers, dump.asked_keys(wanted.request))
    dump.require_request_holds(after, wanted.request)
    return after


def _plan_restart(
    transaction: Transaction[K3sJournal], service: Service, node: Daemon, request: Request, after: Table, edited: bool
) -> None:
    if service.state != "active" or not node.pid:
        raise Refused(
            f"{service.label} is {service.state} and its containerd is {'running' if node.pid else 'not running'}, so "
            f"a change could not be checked. Let it finish starting, or stop it: see `journalctl -u {service.unit}`."
        )
    journal = transaction.journal
    journal.handlers, journal.keys = list(request.handlers), dump.asked_keys(request)
    journal.values = essentials(settings.from_dump(after), journal.handlers, journal.keys)
    live = settings.from_daemon(daemon.running_config(journal.address, CRI_SECONDS))
    stale = not tables.same(essentials(live, journal.handlers, journal.keys), journal.values)
    if not stale and not (edited and _takes_effect(node, after)):
        return

    def find_harm() -> list[str]:
        harm = ["interrupt this node's control plane"] if service.is_server else []
        return harm + daemon.harm_of_restart(journal.unit, journal.followers, ends_cri=False)

    otherwise = "Set restart=false (nvidia_runtime_restart) and restart it yourself"
    transaction.plan_restart(request, find_harm, otherwise=otherwise)


def _takes_effect(node: Daemon, after: Table) -> bool:
    """Return whether the edit changes the config. It does not when an upgrade has made our template needless."""
    with contextlib.suppress(GpuError):
        return dump.digest(dump.of_file(node.executable, node.config_path)) != dump.digest(after)
    return True


def _plan_edits(transaction: Transaction[K3sJournal], edits: Edits, recorded: Record, request: Request) -> None:
    journal = transaction.journal
    running = recorded.running if recorded.invocation == journal.invocation else {}
    written = [name for name, content in edits.items() if content is not None]
    new = [name for name in written if name.endswith(".tmpl") and not os.path.exists(name)]
    created = sorted(
        name for name in {*recorded.created, *new, *missing_folders(written)} if edits.get(name, b"") is not None
    )
    journal.folders = [name for name in created if not name.endswith(".tmpl")]
    waits = bool(journal.invocation) and not journal.restart
    before = {name: files.read_bytes(name) for name in (*edits, *running)}
    updated = Record(
        request.handlers,
        request.container_annotations,
        request.spec_dirs,
        request.default_handler,
        created,
        running={**{name: stored.encode(before[name]) for name in edits}, **running} if waits else {},
        invocation=journal.invocation if waits else "",
    )
    changes = [Change.of(name, old, edits.get(name, old), 0o600) for name, old in before.items()]
    transaction.plan_files(
        changes, _view, running, RECORDS[journal.KIND], updated if request.present or waits else None
    )


def _view(path: str, content: bytes | None) -> str:
    """Return a file for a diff. A template can hold registry passwords, so only our tables and keys are named."""
    return template.outline(content or b"") if path.endswith(".tmpl") else config.view(path, content)
