"""The transient unit that carries out a change, so that it outlives whoever asked for it.

The caller opens the journal and starts the unit under the node lock, then lets go so that the unit can take the lock.
Another caller that gets the lock in between finds the unit active, and waits instead of undoing its journal.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import time
from collections.abc import Iterator

from ...host import commands, files, lock, systemd
from ...host.errors import NodeError
from . import journal, transaction

UNIT = "gpu-node-containerd-change.service"
WAIT_SECONDS = 900


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Hold the node lock at a time when no change is being carried out."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        with lock.node_lock():
            if not is_active():
                yield
                return
        _wait_until_done(deadline)


def is_active() -> bool:
    return systemd.booted() and transaction.unit_state(UNIT)["ActiveState"] not in ("inactive", "failed")


def start() -> str:
    """Start on the open journal. Returns the file in which the outcome will appear."""
    outcome = f"{os.path.dirname(lock.PATH)}/containerd-{os.urandom(8).hex()}.json"
    argv = ["systemd-run", "--quiet", "--collect", f"--unit={UNIT}", "--description=Change the containerd config"]
    # If the worker is killed, the second command rolls back. After a clean end its program is gone.
    restore = f"test ! -e {journal.PROGRAM} || exec {shlex.join(journal.command('containerd-restore'))}"
    argv += [f"--property=ExecStopPost=-/bin/sh -c {shlex.quote(restore)}", "--property=TimeoutStopSec=600"]
    try:
        commands.run([*argv, *journal.command("containerd-change", outcome)])
    except NodeError:
        journal.close()
        raise
    return outcome


def wait(outcome: str) -> None:
    _wait_until_done(time.monotonic() + WAIT_SECONDS)
    content = files.read_bytes(outcome)
    files.remove(outcome)
    if content is None:
        state = "The next run or boot restores" if journal.is_open() else "The node has"
        raise NodeError(f"{UNIT} ended without a result: see `journalctl -u {UNIT}`. {state} the previous config.")
    if error := json.loads(content)["error"]:
        raise NodeError(error)


def work(outcome: str) -> None:
    """The unit's main process."""
    message = ""
    try:
        with lock.node_lock():
            change = journal.load()
            if change is None:
                raise NodeError("The change was withdrawn before it began. Run again.")
            transaction.carry_out(change)
    except NodeError as error:
        message = str(error)
    files.write(outcome, json.dumps({"error": message}).encode(), 0o600)
    if message:
        raise NodeError(message)


def recover(*, boot: bool = False, may_restart: bool = False) -> str:
    """Take back a change that was never confirmed. Returns what happened, in words."""
    with lock.node_lock():
        change = journal.load()
        if change and not boot:
            return transaction.roll_back(change, may_restart=may_restart)
        if change:
            # containerd waits for the boot unit, so it must not be started from here.
            change.restore()
        journal.close()
    return "The previous config is back in place." if change else "Nothing had to be restored."


def _wait_until_done(deadline: float) -> None:
    while is_active():
        if time.monotonic() > deadline:
            raise NodeError(f"{UNIT} is still at work after {WAIT_SECONDS} s. It ends or rolls back by itself.")
        time.sleep(0.2)
