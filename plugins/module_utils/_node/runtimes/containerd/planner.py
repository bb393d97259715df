"""Plan a transaction for containerd: which files to write, verified with its binary, and whether to restart it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ...._core import versions
from ...._core.attributes import Attributes
from ...._core.errors import Failed, GpuError, Refused
from ...formats import tables
from ...formats.tables import Table, subtable
from ...host import own_files
from .. import oci_runtime
from ..containerd_shared import checks, config, daemon, dump, pod_annotations, settings
from ..containerd_shared.config import RUNTIMES, Config
from ..containerd_shared.daemon import Daemon
from ..containerd_shared.handlers import Claims
from ..request import Request
from ..stored import encode
from ..transaction.journal import Change, Journal, missing_folders
from ..transaction.planning import Transaction
from . import edit, previous, record
from .record import Record

CRI_SECONDS = 30


@dataclass
class ContainerdJournal(Journal):
    KIND = "containerd"
    LABEL = "containerd"

    executable: str = ""
    config_path: str = ""
    digest: str = ""
    """The written files must give a dump with this digest."""
    address: str = ""
    expected: dict[str, Any] | None = None
    """This names handlers and settings, and what CRI must report for them. It is None if CRI need not answer."""

    def verify_files(self) -> None:
        if dump.digest(dump.of_file(self.executable, self.config_path)) != self.digest:
            raise Failed("containerd reads the written files otherwise than their tested copies.")

    def check_health(self, require_alive: Callable[[], None]) -> None:
        expected = self.expected
        try:
            live = settings.from_daemon(daemon.running_config(self.address, self.COMEBACK_SECONDS, require_alive))
        except daemon.NotServedError:
            if expected is not None:
                raise
            return
        if expected and not tables.same(live.pick(expected["handlers"], expected["keys"]), expected["values"]):
            raise Failed("containerd came back, but does not report the new settings: it reads another file.")

    def await_daemon(self) -> str:
        try:
            daemon.running_config(self.address, self.COMEBACK_SECONDS)
        except daemon.NotServedError:
            return "running without CRI"
        return "running"


@dataclass(frozen=True)
class Goal:
    edits: dict[str, bytes | None]
    """These files differ from what is on disk."""
    dump: Table
    handlers: list[str]
    keys: list[str]
    """The daemon has to agree on these and on `handlers`."""
    method: str
    claims: Claims | None = None
    """This is None when our edits are undone."""
    warnings: list[str] = field(default_factory=list)


def make(request: Request, *, check: bool) -> Transaction[ContainerdJournal]:
    transaction = Transaction(ContainerdJournal())
    node = daemon.find(request.config_path, request.executable)
    if node is None:
        transaction.reason = _why_no_containerd()
        if request.present and request.required:
            raise Refused(f"{transaction.reason} If this node needs no handlers, set required=false.")
        return transaction
    version = node.version()
    transaction.result.update(version=version, config_path=node.config_path)
    recorded = record.load(node.config_path)
    if request.present:
        checks.refuse_generated(node.config_path)
        own_files.refuse_anothers({config.drop_in_of(node.config_path)} - recorded.written.keys())
    try:
        found = config.load(node.config_path, versions.key(version))
        if request.present and found.cri_disabled and not request.enable_cri and (reason := _why_no_cri_needed()):
            transaction.reason = reason
            return transaction
        if request.present:
            wanted = _present(found, node.executable, request, recorded, check=check)
        else:
            wanted = _absent(found, node.executable, request, recorded)
    except GpuError:
        # A config that we never touched has nothing to undo, whatever is wrong with it.
        if request.present or recorded.written or os.path.exists(config.drop_in_of(node.config_path)):
            raise
        return transaction
    transaction.configured = request.present
    transaction.result.update(method=wanted.method, handlers=sorted(settings.from_dump(wanted.dump).handlers))
    transaction.warnings += wanted.warnings
    if node.other_config:
        transaction.warnings.append(
            f"This node's containerd reads {node.other_config}, so it is not restarted or asked."
        )
    transaction.journal = ContainerdJournal(
        executable=node.executable, config_path=node.config_path, digest=dump.digest(wanted.dump), unit=node.unit or ""
    )
    if node.pid:
        _plan_restart(transaction, node, found, wanted, request)
    _plan_edits(transaction, found, wanted, recorded)
    return transaction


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


def _present(found: Config, executable: str, request: Request, recorded: Record, *, check: bool) -> Goal:
    request = previous.completed(found, request, recorded)
    prepared = edit.prepare(found, request)
    added = edit.add_handlers(previous.taken_back(prepared.config, found, request, recorded), request, recorded.claims)
    edits = added.config.changes_from(found)
    keys = dump.asked_keys(request)
    if prepared.on_purpose:
        before = dump.of_plan(executable, prepared.config)
    else:
        before = dump.of_file(executable, found.root.path)
    after = dump.of_plan(executable, added.config) if edits else before
    dump.require_nothing_else_moved(before, after, request.handlers, keys)
    dump.require_request_holds(after, request)
    dump.require_default_handler(after)
    if not check:
        oci_runtime.require_binaries(request.handlers)
    warnings = checks.shadowed_settings(added.config)
    warnings += pod_annotations.warnings(
        settings.from_dump(after).handlers, list(request.handlers), added.claims.template
    )
    if request.spec_dirs and found.release < (1, 7):
        warnings.append("containerd 1.6 reads no CDI specs itself, so `spec_dirs` has no effect on it.")
    claims = replace(added.claims, enable_cdi=request.enable_cdi)
    return Goal(edits, after, list(request.handlers), keys, added.method, claims, warnings)


def _absent(found: Config, executable: str, request: Request, recorded: Record) -> Goal:
    config = record.undone(found, recorded)
    edits = config.changes_from(found)
    ours = found.cri_table(*(source for source in found.sources if source.path == found.drop_in))
    names = sorted({*request.handlers, *recorded.claims.keys, *subtable(ours, RUNTIMES)})
    if not edits:
        return Goal({}, dump.of_file(executable, found.root.path), names, [], "none")
    after = dump.of_plan(executable, config)
    dump.require_default_handler(after)
    # Undoing a conversion, or disabling CRI again, is meant to move other settings.
    if config.version == found.version and config.cri_disabled == found.cri_disabled:
        dump.require_nothing_else_moved(dump.of_file(executable, found.root.path), after, names, dump.SETTING_PATHS)
    return Goal(edits, after, names, list(dump.SETTING_PATHS), "drop-in" if found.drop_in in edits else "in-place")


def _plan_restart(
    transaction: Transaction[ContainerdJournal], node: Daemon, found: Config, wanted: Goal, request: Request
) -> None:
    journal = transaction.journal
    journal.address = node.address or settings.address(wanted.dump)
    on_disk = settings.from_dump(wanted.dump)
    values = on_disk.pick(wanted.handlers, wanted.keys)
    live = _ask_daemon(journal.address, node, found, request)
    if request.present:
        stale = live is None or not tables.same(live.pick(wanted.handlers, wanted.keys), values)
    else:
        stale = live is not None and any(name in live.handlers.keys() - on_disk.handlers for name in wanted.handlers)
    if not (stale or wanted.edits):
        return
    if live and request.restart and journal.unit:
        _require_base_specs(on_disk)
    serves_cri = settings.cri_enabled(wanted.dump)
    transaction.plan_restart(
        request, lambda: daemon.harm_of_restart(journal.unit, journal.followers, ends_cri=not serves_cri)
    )
    if journal.restart and serves_cri and (live or request.present):
        journal.expected = {"handlers": wanted.handlers, "keys": wanted.keys, "values": values}


def _require_base_specs(on_disk: settings.Settings) -> None:
    """Raise Refused if one is missing. The dump passes without it, and no rollback of ours would bring CRI back."""
    for name, handler in on_disk.handlers.items():
        spec = handler.details.get("baseruntimespec")
        if spec and not os.path.isfile(spec):
            raise Refused(
                f"The base_runtime_spec of handler {name}, {spec}, does not exist, so CRI would not load after a "
                "restart. Restore that file, or remove the setting."
            )


def _ask_daemon(address: str, node: Daemon, found: Config, request: Request) -> settings.Settings | None:
    try:
        return settings.from_daemon(daemon.running_config(address, CRI_SECONDS))
    except daemon.NotServedError as error:
        paths = [path for source in found.sources for path in (source.path, os.path.dirname(source.path))]
        if request.present and request.restart and not found.cri_disabled and node.started_after(paths):
            raise Refused(
                f"{error} It has read the present config, so a restart would not help. "
                f"`journalctl -u {node.unit or 'containerd'} --grep 'failed to load plugin'` gives the cause."
            ) from None
        return None


def _plan_edits(transaction: Transaction[ContainerdJournal], found: Config, wanted: Goal, recorded: Record) -> None:
    journal = transaction.journal
    running = _as_daemon_read(found, recorded, journal.invocation)
    journal.folders = sorted({*recorded.folders, *missing_folders(list(wanted.edits))})
    updated, note = None, ""
    if wanted.claims and wanted.edits:
        updated = record.updated(recorded, found, wanted.edits, wanted.claims)
        updated.folders = journal.folders
        if journal.invocation and not journal.restart:
            updated.running = {**{path: encode(found.content(path)) for path in wanted.edits}, **running}
            updated.invocation = journal.invocation
    elif wanted.claims:
        updated = replace(recorded, claims=replace(recorded.claims, enable_cdi=wanted.claims.enable_cdi))
        note = "record whether CDI is wanted" if recorded.written and updated != recorded else ""
    unedited = {path: found.content(path) for path in running if path not in wanted.edits}
    changes = [
        Change.of(path, found.content(path), content, _mode(path, found.root.path))
        for path, content in {**unedited, **wanted.edits}.items()
    ]
    transaction.plan_files(changes, config.view, running, record.file(found.root.path), updated, note=note)


def _as_daemon_read(found: Config, recorded: Record, invocation: str) -> dict[str, str | None]:
    """Return the files that the daemon runs with, if we have since edited them and nobody else has."""
    ours = all(encode(found.content(path)) == recorded.written.get(path) for path in recorded.running)
    return recorded.running if ours and recorded.invocation == invocation else {}


def _mode(*paths: str) -> int:
    """Return the first file's mode. A new drop-in repeats settings of the root file, so it is as private as that."""
    return next((Attributes.of(path).mode_without_acl for path in paths if os.path.exists(path)), 0o644)
