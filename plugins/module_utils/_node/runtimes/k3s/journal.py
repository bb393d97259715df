"""An open change to K3s or RKE2. Their config exists only once they have started, so the daemon is the proof."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ...._core.errors import Failed
from ...formats import tables
from .. import paths
from ..containerd_shared import daemon, settings
from ..transaction import journal

CRI_SECONDS = 120


def essentials(found: settings.Settings, names: Iterable[str], keys: Iterable[str]) -> tables.Table:
    """What the daemon has to agree on. Other keys of a handler that K3s writes vary with its release."""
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
class K3sJournal(journal.Journal):
    KIND = "k3s"
    LABEL = "K3s"
    RESTART_SECONDS = 600

    address: str = ""
    handlers: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def check_health(self, require_alive: Callable[[], None]) -> None:
        live = settings.from_daemon(daemon.running_config(self.address, CRI_SECONDS, require_alive))
        found = essentials(live, self.handlers, self.keys)
        wrong = [name for name, value in self.values.items() if not tables.same(found[name], value)]
        if wrong:
            raise Failed(
                f"{self.LABEL} came back, but its containerd reports other settings than planned: {', '.join(wrong)}. "
                "Look at its template, and at the PATH of its unit."
            )

    def await_daemon(self) -> str:
        daemon.running_config(self.address, CRI_SECONDS)
        return "running"


class Rke2Journal(K3sJournal):
    KIND = "rke2"
    LABEL = "RKE2"


JOURNALS = {kind.KIND: kind for kind in (K3sJournal, Rke2Journal)}
