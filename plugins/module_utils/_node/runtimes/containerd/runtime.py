"""Implement the runtime interface for the node's own containerd."""

from __future__ import annotations

import argparse
import contextlib
import os
from typing import Any, ClassVar

from ...._core import versions
from ...._core.errors import GpuError
from ...._core.plan import Plan
from .. import k3s_service, owner, settings, stored
from ..containerd_shared import config, daemon
from ..interface import ManagedRuntime, Texts, as_text, read_matching
from ..request import Request
from ..transaction.planning import Transaction
from . import effective, nodeadm, planner, record
from .planner import ContainerdJournal


class ContainerdRuntime(ManagedRuntime):
    name = label = "containerd"
    cdi_versions: ClassVar = {
        "1.7": "0.5.0",
        "1.7.12": "0.6.0",
        "1.7.16": "0.7.0",
        "1.7.27": "0.8.0",
        "2.1": "1.0.0",
        "2.2.1": "1.1.0",
    }
    is_standalone = may_be_left_out = False
    journal = ContainerdJournal
    result: ClassVar = {"version": None, "config_path": None, "method": "none", "handlers": []}

    def request(self, params: dict[str, Any]) -> Request:
        return Request.from_params(settings.with_containerd(params))

    def plan(self, request: Request, *, check: bool) -> Transaction[ContainerdJournal]:
        return planner.make(request, check=check)

    def plan_for_boot(self, request: Request, bundle: bytes) -> Plan:
        if request.config_path not in (None, daemon.DEFAULT_CONFIG):
            return Plan()
        if not request.present:
            return nodeadm.plan_absent()
        return nodeadm.plan(request, bundle) if owner.find() == "eks" else Plan()

    def register_commands(self, subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
        super().register_commands(subparsers)
        nodeadm.register(subparsers)

    def has_our_header(self) -> bool:
        own = daemon.find()
        return own is not None and stored.is_our_drop_in(config.drop_in_of(own.config_path))

    def references(self, *, undone: bool) -> Texts:
        own = daemon.find() or daemon.find(daemon.DEFAULT_CONFIG)
        if own:
            yield from _files(own, undone=undone)
        # The undo restarts a daemon that still has our handlers.
        if own and own.pid and not undone:
            with contextlib.suppress(GpuError):
                live = effective.of(own, ask_daemon=True).live_handlers or {}
                yield "the running containerd", " ".join(handler.binary for handler in live.values())
        for embedded in daemon.embedded():
            if embedded.embedder not in k3s_service.LABELS.values():
                yield from _files(embedded, undone=False)


def _files(node: daemon.Daemon, *, undone: bool) -> Texts:
    recorded = record.load(node.config_path) if undone else None
    try:
        found = config.load(node.config_path, versions.key(node.version()))
        found = record.undone(found, recorded) if recorded else found
    except GpuError:
        # With edits of ours in it, the undo refuses such a config, and says what is wrong with it.
        drop_ins = f"{os.path.dirname(config.drop_in_of(node.config_path))}/*.toml"
        return read_matching() if recorded and recorded.written else read_matching(node.config_path, drop_ins)
    return ((source.path, as_text(source.content)) for source in found.sources)
