"""An open change to daemon.json, and how to tell that it worked."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...._core import wait
from ...._core.errors import Failed
from ..transaction import journal
from . import daemon, settings

ANSWER_SECONDS = 120
RELOAD_SECONDS = 15


@dataclass
class Journal(journal.Journal):
    KIND = "docker"
    LABEL = "Docker"
    RESTART_SECONDS = 300

    reloads: bool = False
    address: str = ""
    names: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)
    """What the daemon must report for those runtimes and keys."""

    def reload(self) -> bool:
        found = daemon.find() if self.reloads else None
        if found is None or found.service.pid is None:
            return False
        try:
            os.kill(found.service.pid, signal.SIGHUP)
        except OSError as error:
            raise Failed(f"dockerd could not be told to reload: {error.strerror}.") from error
        return True

    def check_health(self, require_alive: Callable[[], None]) -> None:
        """A reload takes effect a little later, and one that fails is only logged."""
        for _left in wait.attempts(0 if self.restart else RELOAD_SECONDS, 0.2):
            live = settings.running(daemon.info(self.address, ANSWER_SECONDS, require_alive))
            if settings.pick(live, self.names, self.keys) == self.expected:
                return
        raise Failed("Docker does not report the new settings: it rejected the file, or reads another.")

    def await_daemon(self) -> str:
        daemon.info(self.address, ANSWER_SECONDS)
        return "running"
