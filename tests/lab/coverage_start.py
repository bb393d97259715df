"""Runs at each start of Python under `make coverage`, on this machine and on lab nodes."""

import contextlib
import os
import signal
import time

import coverage

FOLDER = os.path.dirname(__file__)
GRACE_SECONDS = 1


def kill_after_grace(pid, number, kill=os.kill):
    """The collection kills a forked child as soon as it has answered, which is before it has saved its data."""
    deadline = time.monotonic() + (GRACE_SECONDS if number == signal.SIGKILL and pid > 0 else 0)
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.005)
    kill(pid, number)


def start():
    os.environ.update(LAB_COVERAGE=FOLDER, COVERAGE_PROCESS_START=f"{FOLDER}/settings.ini")
    coverage.process_startup()
    os.kill = kill_after_grace


start()
