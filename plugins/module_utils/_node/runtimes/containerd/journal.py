"""An open change to containerd's config, and how to tell that it worked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...._core.errors import Failed
from ...formats import tables
from ..containerd_shared import daemon, dump, settings
from ..transaction import journal

CRI_SECONDS = 120


@dataclass
class Journal(journal.Journal):
    KIND = "containerd"
    LABEL = "containerd"

    executable: str = ""
    config_path: str = ""
    digest: str = ""
    """Of the dump that the written files must give."""
    address: str = ""
    expected: dict[str, Any] | None = None
    """Names of handlers and settings, and what CRI must report for them. None if CRI need not answer."""

    def verify_files(self) -> None:
        if dump.digest(dump.of_file(self.executable, self.config_path)) != self.digest:
            raise Failed("containerd reads the written files otherwise than their tested copies.")

    def check_health(self, require_alive: Callable[[], None]) -> None:
        expected = self.expected
        try:
            live = settings.from_daemon(daemon.running_config(self.address, CRI_SECONDS, require_alive))
        except daemon.NotServedError:
            if expected is not None:
                raise
            return
        if expected and not tables.same(live.pick(expected["handlers"], expected["keys"]), expected["values"]):
            raise Failed("containerd came back, but does not report the new settings: it reads another file.")

    def await_daemon(self) -> str:
        try:
            daemon.running_config(self.address, CRI_SECONDS)
        except daemon.NotServedError:
            return "running without CRI"
        return "running"
