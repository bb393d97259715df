"""Plan a transaction: the files to write, whether to restart, and what to tell the user of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from ...._core import consent, files
from ...._core.errors import Refused
from ...._core.plan import text_diff
from ...host.state import Record
from .. import service
from ..request import Request
from ..stored import decode
from .journal import Change, Journal

J = TypeVar("J", bound=Journal)


class Description(NamedTuple):
    summary: str
    diff: dict[str, str] | None = None


@dataclass
class Transaction(Generic[J]):
    """This is data, and check mode reports it as it is. `flow.run` carries its journal out as a whole."""

    journal: J
    configured: bool = False
    """The runtime has the handlers once the transaction is done."""
    reason: str = ""
    """This says why the runtime is left alone."""
    restart_required: bool = False
    unusable: str = ""
    """This says what prevents a restart without which the runtime gives no GPU at all."""
    described: list[Description] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    """These are further return values of the module. No code decides anything by them."""
    result_once_done: dict[str, Any] = field(default_factory=dict)

    @property
    def changes(self) -> list[Description]:
        """Return what the user is told of. Without any, there is nothing to carry out."""
        restart = [Description(f"restart {self.journal.unit}")] if self.journal.restart else []
        return self.described + restart

    def plan_restart(
        self,
        request: Request,
        find_harm: Callable[[], list[str]],
        purpose: str = "",
        *,
        may_defer: bool = False,
        otherwise: str | None = None,
    ) -> str:
        """Add the restart that the daemon needs, unless the request puts it off.

        `find_harm` says what it would stop, and can use the journal's followers. Raise Refused if that lacks consent
        or if no unit runs the daemon. With `may_defer`, warn of that instead, and return the warning.
        """
        journal, self.restart_required = self.journal, True
        if journal.unit:
            journal.invocation = journal.invocation or service.invocation(journal.unit)
        if not request.restart:
            return ""
        if journal.unit:
            journal.followers = service.followers(journal.unit)
            harm = [] if request.allow_disruption else find_harm()
            if not harm:
                journal.restart = True
                self.result_once_done.update(restarted=True, restart_required=False)
                return ""
            obstacle = f"which would {'; and '.join(harm)}. {consent.disruption_advice(otherwise)}"
        else:
            obstacle = "but no systemd unit runs it. Set restart=false, and restart it yourself."
        message = f"{journal.LABEL} needs a restart {purpose}".rstrip() + f", {obstacle}"
        if not may_defer:
            raise Refused(message)
        self.warnings.append(message)
        return message

    def plan_files(
        self,
        changes: list[Change],
        view: Callable[[str, bytes | None], str],
        started_with: Mapping[str, str | None],
        record: Record[Any],
        content: Any,
        *,
        note: str = "",
    ) -> None:
        """Add the files that differ, once the restart is decided. `view` shows a file's content without secrets.

        `started_with` has what the daemon runs with, for the files in `changes` that it has not read as they are now.
        A restart that fails goes back to that.

        The record gets `content` before the files that it describes, and is removed after them if that is None.
        Where no file differs it is written only with a `note`, which tells the user why.
        """
        fallbacks = started_with if self.journal.restart else {}
        changes = [replace(each, fallback=fallbacks.get(each.path, each.old)) for each in changes]
        edits = [each for each in changes if each.old != each.new]
        old_record = files.read_bytes(record.path)
        if content is not None and (edits or note):
            self.journal.changes.append(Change.of(record.path, old_record, record.render(content).encode(), 0o600))
            if not edits:
                self.described.append(Description(note))
        self.journal.changes += [each for each in changes if each.old == each.new and each.path in fallbacks] + edits
        for edit in edits:
            diff = text_diff(edit.path, view(edit.path, decode(edit.old)), view(edit.path, decode(edit.new)))
            self.described.append(Description(f"{'remove' if edit.new is None else 'write'} {edit.path}", diff))
        if content is None and old_record:
            self.journal.changes.append(Change.of(record.path, old_record, None, 0o600))
            self.described.append(Description(f"remove {record.path}"))

    def report(self) -> dict[str, Any]:
        return {
            "configured": self.configured,
            "reason": self.reason,
            "restart_required": self.restart_required,
            "restarted": False,
            **self.result,
            "changed": bool(self.changes),
            "changes": [each.summary for each in self.changes],
            "diff": [each.diff or {"prepared": f"{each.summary}\n"} for each in self.changes],
            "warnings": self.warnings,
        }
