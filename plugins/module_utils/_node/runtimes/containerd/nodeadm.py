"""Keep the handlers on EKS, where nodeadm writes containerd's config anew at each boot.

nodeadm does that in nodeadm-config.service, may do it again in nodeadm-run.service, and then restarts containerd. No
unit can be ordered between those last two steps, so containerd's own unit adds the handlers before each start.
"""

# pylint: disable=ansible-bad-function  # This runs in gpu-node, not in a module, so it may print.
from __future__ import annotations

import argparse
import os
from dataclasses import asdict, dataclass
from functools import partial

from ...._core import files, versions
from ...._core.plan import Plan
from ...host import own_files, program, records, systemd
from ...host.lock import node_lock
from .. import stored
from ..containerd_shared import config, daemon
from ..request import Request, StoredRequest
from ..transaction import steps
from . import planner, previous, record
from .planner import ContainerdJournal

COMMAND = "containerd-handlers"
DROP_IN = f"{systemd.UNIT_FOLDER}/{daemon.UNIT}.d/gpu-node-handlers.conf"
# containerd starts whatever becomes of the command, and within systemd's usual limit of 90 seconds.
UNIT_TEXT = f"""# Written by gpunode.provision; edits are lost at the next play.
[Service]
ExecStartPre=-/usr/bin/timeout --kill-after=5 60 {program.PATH} {COMMAND}
"""


@dataclass(frozen=True)
class BootRequest(StoredRequest):
    """Each start of containerd gets these settings. They hold no consent."""

    enable_cdi: bool | None = None

    def completed_by(self, request: Request) -> BootRequest:
        whole = self.completing(request)
        enable_cdi = self.enable_cdi if request.enable_cdi is None else request.enable_cdi
        return BootRequest(
            whole.handlers, whole.container_annotations, whole.spec_dirs, whole.default_handler, enable_cdi
        )


def load() -> BootRequest:
    return stored.load(records.NODEADM, BootRequest, "Remove it and run the play")


def plan(request: Request, bundle: bytes) -> Plan:
    """Plan the record and the drop-in. systemd needs that only from the next boot on, so it is not reloaded."""
    result = program.plan(bundle)
    earlier = load() if records.NODEADM.load() else _in_force(request)
    records.NODEADM.plan_save(result, earlier.completed_by(request))
    own_files.plan_write(result, DROP_IN, UNIT_TEXT)
    return result


def _in_force(request: Request) -> BootRequest:
    """Return what earlier runs have set in the config, for a node that has no record for its boots yet."""
    node = daemon.find(request.config_path, request.executable)
    if node is None or not (edits := record.load(node.config_path)).written:
        return BootRequest()
    return BootRequest().completed_by(
        previous.set_by_us(config.load(node.config_path, versions.key(node.version())), edits)
    )


def plan_absent() -> Plan:
    """Plan their removal. A unit that systemd still has loaded does nothing without the record."""
    result = Plan()
    if os.path.lexists(DROP_IN) and not own_files.is_anothers(DROP_IN):
        result.add(f"remove {DROP_IN}", partial(files.remove_with_empty_folder, DROP_IN))
    records.NODEADM.plan_remove(result)
    return result


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(COMMAND, description="Internal: add the handlers to the config that nodeadm wrote.")
    parser.set_defaults(run=lambda _arguments: _add_handlers())


def _add_handlers() -> int:
    request = Request(**asdict(load()), restart=False)
    # Whoever restarts containerd may hold the node lock, so it is taken only if there is something to write.
    if not request.handlers or ContainerdJournal.is_open() or not planner.make(request, check=False).changes:
        return 0
    with node_lock():
        transaction = planner.make(request, check=False)
        if transaction.changes:
            steps.carry_out(transaction.journal)
    print("\n".join(change.summary for change in transaction.changes))
    return 0
