"""Carry out a change in a transient unit, so that it outlives whoever asked for it.

The caller opens the journal and starts the unit under the node lock, then lets go so that the unit can take the lock.
Another caller that gets the lock in between finds the unit active, and waits instead of undoing its journal.
"""

# pylint: disable=ansible-bad-function  # This runs in gpu-node, not in a module, so it may print.
from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator

from ...._core import commands, files, wait
from ...._core.errors import Failed, GpuError, HungError
from ...host import lock, systemd
from ..stored import decode
from . import steps
from .journal import Journal

UNIT = "gpu-node-{}-change.service"
WAIT_SECONDS = 900


@contextlib.contextmanager
def lock_when_idle() -> Iterator[None]:
    """Hold the node lock at a time when no change to any runtime is being carried out."""
    for left in wait.attempts(WAIT_SECONDS, 0):
        with lock.node_lock():
            if not _at_work("*"):
                yield
                return
        _wait_until_done("*", left)
    raise HungError(f"Other runs have been changing this node's runtimes for {WAIT_SECONDS} s. Run again later.")


def start(change: Journal) -> str:
    """Start on the open journal. Return the file in which the outcome will appear."""
    outcome = f"{os.path.dirname(lock.PATH)}/{change.KIND}-{os.urandom(8).hex()}.json"
    argv = ["systemd-run", "--quiet", "--collect", f"--unit={UNIT.format(change.KIND)}"]
    argv += [f"--description=Change the {change.LABEL} config"]
    # If the worker is killed, the second command rolls back. After a clean end its program is gone.
    restore = f"test ! -e {change.program_path()} || exec {shlex.join(change.command('restore'))}"
    argv += [f"--property=ExecStopPost=-/bin/sh -c {shlex.quote(restore)}", "--property=TimeoutStopSec=600"]
    try:
        commands.run([*argv, *change.command("change", outcome)])
    except GpuError:
        change.close()
        raise
    return outcome


def await_outcome(change: Journal, outcome: str) -> None:
    """Wait for the unit to end, and raise Failed unless it confirmed the change."""
    _wait_until_done(change.KIND, max(WAIT_SECONDS, 3 * change.RESTART_SECONDS))
    content = files.read_bytes(outcome)
    files.remove(outcome)
    if content is None:
        unit = UNIT.format(change.KIND)
        state = "The next run or boot restores" if change.is_open() else "The node has"
        raise Failed(f"{unit} ended without a result: see `journalctl -u {unit}`. {state} the previous config.")
    if error := json.loads(content)["error"]:
        raise Failed(error)


@contextlib.contextmanager
def guarded(change: Journal) -> Iterator[None]:
    """Open a change that a pod carries out itself, with a shell on the node that takes it back if the pod dies.

    With containerd down no pod could start to do that, and the node need not have a Python.
    """
    folder, unit = f"{os.path.dirname(lock.PATH)}/{change.KIND}-fallback", UNIT.format(change.KIND)
    journal = change.path()
    lines = [f"while kill -0 {os.getpid()} 2>/dev/null; do sleep 1; done", f"test -e {journal} || exit 0"]
    for number, each in enumerate(reversed(change.changes)):
        content, path = decode(each.fallback), shlex.quote(each.path)
        if content is not None:
            files.write(f"{folder}/{number}", content, 0o600)
        lines.append(f"rm -f {path}" if content is None else f"cat {folder}/{number} >{path}")
    if change.restart:
        lines += [f"systemctl {verb} {shlex.quote(change.unit)}" for verb in ("reset-failed", "restart")]
    lines.append(f"rm -rf {journal} {folder}")
    files.write(f"{folder}/script", "\n".join(lines).encode() + b"\n", 0o600)
    description = f"--description=Restore the {change.LABEL} config if its change is cut off"
    commands.run(["systemd-run", "--quiet", "--collect", f"--unit={unit}", description, "/bin/sh", f"{folder}/script"])
    try:
        change.save()
        yield
    finally:
        # With the journal still open, the shell does its work once this process has ended.
        if not os.path.exists(journal):
            systemd.systemctl("stop", unit, check=False)
            shutil.rmtree(folder, ignore_errors=True)


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser], kind: type[Journal]) -> None:
    """Add the sub-commands of gpu-node that the units of a change run."""
    change = subparsers.add_parser(f"{kind.KIND}-change", description=f"Internal: carry out a {kind.LABEL} change.")
    change.add_argument("outcome", help="the file to report to")
    change.set_defaults(run=lambda arguments: _work(kind, arguments.outcome))
    restore = subparsers.add_parser(
        f"{kind.KIND}-restore", description=f"Internal: undo an unconfirmed {kind.LABEL} change."
    )
    restore.add_argument("--boot", action="store_true", help="restore the files only")
    restore.set_defaults(run=lambda arguments: _restore(kind, arguments.boot))


def _restore(kind: type[Journal], boot: bool) -> int:
    print(recover(kind, boot=boot, may_restart=True))
    return 0


def _work(kind: type[Journal], outcome: str) -> int:
    """Carry out the open change and write its outcome. This is the unit's main process."""
    message = ""
    try:
        with lock.node_lock():
            change = kind.load()
            if change is None:
                raise Failed("The change was withdrawn before it began. Run again.")
            steps.carry_out(change)
    except GpuError as error:
        message = str(error)
    files.write(outcome, json.dumps({"error": message}).encode(), 0o600)
    if message:
        raise Failed(message)
    return 0


def recover(kind: type[Journal], *, boot: bool = False, may_restart: bool = False) -> str:
    """Take back a change that was never confirmed. Return what happened, in words."""
    with lock.node_lock():
        change = kind.load()
        if change and not boot:
            return steps.roll_back(change, may_restart=may_restart)
        if change:
            # The daemon waits for the boot unit, so it must not be started from here.
            change.restore()
        kind.close()
    return "The previous config is back in place." if change else "Nothing had to be restored."


def _at_work(kind: str) -> str | None:
    """Return the unit that is carrying out a change of this kind, which may be a pattern."""
    if not systemd.booted():
        return None
    listing = systemd.systemctl("list-units", "--plain", "--no-legend", "--full", UNIT.format(kind)).out
    rows = (line.split() for line in listing.splitlines())
    return next((row[0] for row in rows if len(row) > 2 and row[2] not in ("inactive", "failed")), None)


def _wait_until_done(kind: str, seconds: float) -> None:
    if unit := wait.until_clear(lambda: _at_work(kind), seconds, 0.2):
        raise HungError(f"{unit} is still at work after {WAIT_SECONDS} s or more. It ends or rolls back by itself.")
