"""Implement the runtime interface for CRI-O: which files to write, and whether the daemon needs a restart."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ...._core import files
from ...._core.attributes import Attributes
from ...._core.errors import Failed, GpuError, Refused
from ...host import records
from .. import oci_runtime, owner, paths, stored
from ..interface import ManagedRuntime, Texts, as_text
from ..request import Request
from ..stored import DROP_IN_HEADER
from ..transaction.journal import Change, Journal, missing_folders
from ..transaction.planning import Transaction
from . import config, daemon, drop_in, effective, low_level
from .config import Settings

OPENSHIFT = (
    "This is an OpenShift node, where a file that is edited by hand degrades the machine pool. "
    "Apply the MachineConfig that runtime_snippet renders."
)


@dataclass
class CrioJournal(Journal):
    KIND = "crio"
    LABEL = "CRI-O"
    RESTART_SECONDS = 300

    check_command: list[str] = field(default_factory=list)
    address: str = ""
    names: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)
    """The daemon must report this for those handlers and keys."""

    def verify_files(self) -> None:
        daemon.validate(self.check_command)

    def check_health(self, require_alive: Callable[[], None]) -> None:
        if (
            daemon.running(self.address, self.COMEBACK_SECONDS, require_alive).pick(self.names, self.keys)
            != self.expected
        ):
            raise Failed("CRI-O came back without the new settings: it found a handler invalid, or reads other files.")

    def await_daemon(self) -> str:
        daemon.running(self.address, self.COMEBACK_SECONDS)
        return "running"


@dataclass
class Record:
    taken: list[str] = field(default_factory=list)
    """We may shadow these handlers of somebody else."""
    folders: list[str] = field(default_factory=list)
    listed: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """For each config of NVIDIA's runtime, this has our added `program` and the `original` and `written` file."""


class CrioRuntime(ManagedRuntime):
    name, label = CrioJournal.KIND, CrioJournal.LABEL
    cdi_versions: ClassVar = {"1.28": "0.6.0", "1.30": "0.7.0", "1.31": "0.8.0", "1.33": "1.0.0", "1.35": "1.1.0"}
    journal = CrioJournal
    result: ClassVar = {"version": None, "config_path": None, "handlers": []}

    def plan(self, request: Request, *, check: bool) -> Transaction[CrioJournal]:
        crio = daemon.find()
        if crio and owner.find() != "openshift":
            return _plan(crio, request, check)
        reason = OPENSHIFT if crio else "CRI-O is not installed."
        if request.present and (crio or request.required):
            raise Refused(reason)
        return Transaction(CrioJournal(), reason=reason)

    def was_set_up(self) -> bool:
        return daemon.find() is not None and records.CRIO.exists()

    def has_our_header(self) -> bool:
        crio = daemon.find()
        return crio is not None and stored.is_our_drop_in(crio.drop_in)

    def references(self, *, undone: bool) -> Texts:
        crio = daemon.find()
        if crio is None:
            return
        yield "crio's command line", " ".join(crio.given("runtimes"))
        for path, content in config.read(crio.main, crio.folder).items():
            if undone and path == crio.drop_in:
                continue
            # A handler without a path runs the program of its own name.
            declared = Settings()
            with contextlib.suppress(GpuError):
                declared.update(content, path)
            yield path, "\n".join([as_text(content), *declared.binaries.values()])
        if crio.service.pid and not undone:
            with contextlib.suppress(GpuError):
                live = effective.observe()
                yield "the running CRI-O", " ".join(((live and live.live_handlers) or {}).values())


def _plan(crio: daemon.Crio, request: Request, check: bool) -> Transaction[CrioJournal]:
    if not crio.folder:
        raise Refused("crio is started with an empty --config-dir, so it reads no drop-in. Name a folder.")
    version, path, record = crio.version(), crio.drop_in, stored.load(records.CRIO, Record)
    old = files.read_bytes(path)
    if old and not old.startswith(DROP_IN_HEADER.rstrip()):
        raise Refused(f"{path} exists and is somebody else's. Move it away and run again.")
    others = config.with_file(config.read(crio.main, crio.folder), crio.main, path, None)
    theirs, ours = crio.settings(others, version), Settings()
    ours.update(old or b"", path)
    new = _present(theirs, ours, request, record, check) if request.present else None
    goal = crio.settings(config.with_file(others, crio.main, path, new), version)
    _review(goal, request, path)

    journal = CrioJournal(unit=crio.service.unit or "", check_command=crio.check_command, address=goal.address)
    journal.folders = record.folders = sorted({*record.folders, *missing_folders([path])})
    transaction = Transaction(journal, configured=request.present)
    transaction.result.update(version=version, config_path=path, handlers=sorted(goal.handlers))
    started_with: dict[str, str | None] = {}
    if crio.service.pid:
        live = daemon.running(goal.address)
        _plan_restart(transaction, (live, goal, ours), request, version, edited=new != old)
        if ours.handlers and not paths.real(ours.binaries).items() & paths.real(live.binaries).items():
            # The daemon never ran with our drop-in, so that is no safe place to go back to.
            started_with[path] = None
    changes = [*low_level.changes(theirs, record.listed, request.present), Change.of(path, old, new, _mode(theirs))]
    transaction.plan_files(changes, _view, started_with, records.CRIO, record if request.present else None)
    if request.present and transaction.changes:
        daemon.validate(journal.check_command)
    return transaction


def _present(theirs: Settings, ours: Settings, request: Request, record: Record, check: bool) -> bytes | None:
    for name in drop_in.conflicts(theirs, request.handlers):
        if name not in record.taken and not request.take_over:
            binary = theirs.binaries[name]
            whose = "the GPU Operator's" if oci_runtime.is_operators(binary) else "somebody else's"
            raise Refused(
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
        raise Refused(
            f"{goal.origins['default_runtime']} makes {goal.default_handler} the default handler, and CRI-O would not "
            "start without it. Choose another default, and run again."
        )
    if not request.present:
        return
    lost = drop_in.conflicts(goal, request.handlers)
    lost += ["default_runtime"] if request.default_handler not in (None, goal.default_handler) else []
    lost += ["cdi_spec_dirs"] if request.spec_dirs and not paths.same(request.spec_dirs, goal.spec_dirs) else []
    if lost:
        raise Refused(
            f"{goal.origins.get(lost[0], 'Another file')} sets {lost[0]} and outranks {path}. Remove that setting."
        )


def _plan_restart(
    transaction: Transaction[CrioJournal],
    settings: tuple[Settings, Settings, Settings],
    request: Request,
    version: str,
    *,
    edited: bool,
) -> None:
    """Restart a daemon that lags. A reload would leave a new handler without the monitor's defaults."""
    journal, (live, goal, ours) = transaction.journal, settings
    # The daemon reports the full path of a handler that has none in its file.
    journal.names = [
        name for name in sorted({*request.handlers, *ours.handlers}) if os.path.isabs(goal.binaries.get(name, "/"))
    ]
    journal.keys = ["default_handler"] if request.default_handler or ours.default_handler else []
    journal.keys += ["spec_dirs"] if request.spec_dirs or "cdi_spec_dirs" in ours.origins else []
    journal.expected = goal.pick(journal.names, journal.keys)
    if edited or live.pick(journal.names, journal.keys) != journal.expected:
        transaction.unusable = transaction.plan_restart(
            request,
            lambda: daemon.harm_of_restart(journal.unit, journal.followers, goal, version),
            "to read its handlers",
            may_defer=not request.required,
        )


def _view(path: str, content: bytes | None) -> str:
    if os.path.basename(path) == config.DROP_IN:
        return drop_in.view(path, content)
    return f"runtimes = {low_level.listed(content or b'', path)}\n"


def _mode(theirs: Settings) -> int:
    """Return the drop-in's mode. It repeats settings of the default handler, so it is as private as their file."""
    source = theirs.origins.get(theirs.default_handler, "")
    return Attributes.of(source).mode_without_acl & 0o666 if os.path.isfile(source) else 0o644
