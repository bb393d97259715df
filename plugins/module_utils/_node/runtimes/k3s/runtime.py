"""Implement the runtime interface for K3s and RKE2, which generate their containerd's config at each start."""

from __future__ import annotations

import contextlib
from typing import ClassVar

from ...._core import commands, files
from ...._core.errors import GpuError, Refused
from ...formats import tables, toml_reader
from .. import k3s_service
from ..containerd_shared import config
from ..interface import ManagedRuntime, Texts, as_text, read_matching
from ..request import Request
from ..transaction.planning import Transaction
from . import planner
from .planner import JOURNALS, K3sJournal

_NONE = "Neither K3s nor RKE2 runs on this node, or is enabled."


class RancherRuntime(ManagedRuntime):
    is_standalone = False
    result: ClassVar = {
        **dict.fromkeys(("distribution", "unit", "version", "config_path")),
        "method": "none",
        "handlers": [],
    }

    def __init__(self, program: str, unfinished: type[K3sJournal] | None = None) -> None:
        """An `unfinished` change is taken back first, whichever of the two it was made to."""
        self.name, self.label = program, k3s_service.LABELS[program]
        self.journal = unfinished or JOURNALS[program]

    def plan(self, request: Request, *, check: bool) -> Transaction[K3sJournal]:
        # The service is looked for again, since a recovery or another run may have restarted it.
        if found := k3s_service.find():
            return planner.make(found, request, check=check)
        if request.required and request.present:
            raise Refused(f"{_NONE} If it needs no handlers, set required=false.")
        return Transaction(K3sJournal(), reason=_NONE)

    def has_our_header(self) -> bool:
        folder = self._folder()
        return bool(folder and planner.changed(planner.without_ours(folder, planner.Record())))

    def references(self, *, undone: bool) -> Texts:
        """Yield its files. Of the runtimes that it finds by itself at each start, only the default one counts."""
        folder = self._folder()
        if folder is None:
            return
        edits = planner.without_ours(folder, planner.Record()) if undone else {}
        for path, text in read_matching(f"{folder}/*.tmpl", f"{folder}/*.toml.d/*.toml"):
            yield path, as_text(edits[path]) if path in edits else text
        generated = f"{folder}/config.toml"
        with contextlib.suppress(GpuError):
            data = toml_reader.parse(files.read_bytes(generated) or b"", generated)
            for cri in (tables.subtable(data, ("plugins", name)) for name in config.CRI_IDS):
                default = str(tables.get(cri, config.DEFAULT_NAME))
                yield generated, str(tables.get(cri, (*config.RUNTIMES, default, *config.BINARY)) or "")

    def _folder(self) -> str | None:
        """Return the folder of its containerd's config, or None if it is not installed."""
        found = k3s_service.find()
        if found and found.program == self.name:
            return found.folder
        return f"/var/lib/rancher/{self.name}/agent/etc/containerd" if commands.which(self.name) else None


def on_node() -> RancherRuntime:
    """Return the one of the two that this node runs. A node with neither gets K3s."""
    found = k3s_service.find()
    unfinished = next((kind for kind in JOURNALS.values() if kind.is_open()), None)
    return RancherRuntime(found.program if found else (unfinished or K3sJournal).KIND, unfinished)
