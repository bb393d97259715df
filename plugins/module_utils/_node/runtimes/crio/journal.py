"""An open change to CRI-O's config, and how to tell that it worked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...._core.errors import Failed
from ..transaction import journal
from . import daemon

ANSWER_SECONDS = 120


@dataclass
class Journal(journal.Journal):
    KIND = "crio"
    LABEL = "CRI-O"
    RESTART_SECONDS = 300

    check_command: list[str] = field(default_factory=list)
    address: str = ""
    names: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)
    """What the daemon must report for those handlers and keys."""

    def verify_files(self) -> None:
        daemon.validate(self.check_command)

    def check_health(self, require_alive: Callable[[], None]) -> None:
        if daemon.running(self.address, ANSWER_SECONDS, require_alive).pick(self.names, self.keys) != self.expected:
            raise Failed("CRI-O came back without the new settings: it found a handler invalid, or reads other files.")

    def await_daemon(self) -> str:
        daemon.running(self.address, ANSWER_SECONDS)
        return "running"
