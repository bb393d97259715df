"""Keep the handlers on EKS, where nodeadm writes containerd's config anew at each boot.

nodeadm does that in nodeadm-config.service, may do it again in nodeadm-run.service, and then restarts containerd. No
unit can be ordered between those last two steps, so containerd's own unit adds the handlers before each start.
"""

from __future__ import annotations

import argparse
import os
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from ...._core import files, versions
from ...._core.errors import GpuError
from ...._core.plan import Plan
from ...host import own_files, program, state, systemd
from ...host.lock import node_lock
from ..containerd_shared import config, daemon
from ..request import Request
from ..transaction import steps
from . import planner, previous, record
from .journal import Journal

RECORD = "containerd-nodeadm"
COMMAND = "containerd-handlers"
DROP_IN = f"{systemd.UNIT_FOLDER}/{daemon.UNIT}.d/gpu-node-handlers.conf"
# containerd starts whatever becomes of the command, and within systemd's usual limit of 90 seconds.
UNIT_TEXT = f"""# Written by gpunode.provision; edits are lost at the next play.
[Service]
ExecStartPre=-/usr/bin/timeout --kill-after=5 60 {program.PATH} {COMMAND}
"""


@dataclass(frozen=True)
class Wish:
    """The settings of a request. It holds no consent."""

    handlers: dict[str, str] = field(default_factory=dict)
    container_annotations: dict[str, list[str]] = field(default_factory=dict)
    enable_cdi: bool | None = None
    spec_dirs: list[str] | None = None
    default_handler: str | None = None

    def completed_by(self, request: Request) -> Wish:
        return Wish(
            {**self.handlers, **request.handlers},
            {**self.container_annotations, **request.container_annotations},
            self.enable_cdi if request.enable_cdi is None else request.enable_cdi,
            None if "spec_dirs" in request.take_back else request.spec_dirs or self.spec_dirs,
            None if "default_handler" in request.take_back else request.default_handler or self.default_handler,
        )


def load() -> Wish:
    try:
        return Wish(**state.load(RECORD))
    except TypeError:
        raise GpuError(f"{state.path(RECORD)} is not a record of this release. Remove it and run the play.") from None


def plan(request: Request, bundle: bytes) -> Plan:
    """systemd needs the drop-in only from the next boot on, so it is not reloaded."""
    result = program.plan(bundle)
    earlier = load() if state.load(RECORD) else _in_force(request)
    own_files.plan_write(result, state.path(RECORD), state.render(asdict(earlier.completed_by(request))))
    own_files.plan_write(result, DROP_IN, UNIT_TEXT)
    return result


def _in_force(request: Request) -> Wish:
    """Return what earlier runs have set in the config, for a node that has no record for its boots yet."""
    node = daemon.find(request.config_path, request.executable)
    if node is None or not (edits := record.load(node.config_path)).written:
        return Wish()
    return Wish().completed_by(previous.set_by_us(config.load(node.config_path, versions.key(node.version())), edits))


def plan_absent() -> Plan:
    """A unit that systemd still has loaded does nothing without the record."""
    result = Plan()
    if os.path.lexists(DROP_IN) and not own_files.is_anothers(DROP_IN):
        result.add(f"remove {DROP_IN}", partial(files.remove_with_empty_folder, DROP_IN))
    own_files.plan_remove(result, state.path(RECORD))
    return result


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(COMMAND, description="Internal: add the handlers to the config that nodeadm wrote.")
    parser.set_defaults(run=lambda _arguments: _add_handlers())


def _add_handlers() -> int:
    wish = load()
    make = partial(planner.make, replace(Request(**asdict(wish)), restart=False), check=False)
    # Whoever restarts containerd may hold the node lock, so it is taken only if there is something to write.
    if not wish.handlers or Journal.is_open() or make()[1] is None:
        return 0
    with node_lock():
        found, change = make()
        if change:
            found.apply()
            steps.carry_out(change)
    print("\n".join(step.summary for step in found.steps))
    return 0
