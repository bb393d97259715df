"""Runs at each start of Python under `make coverage`, on this machine and on lab nodes.

Most of those programs are stand-ins, so measuring begins only when a program first runs a file of the collection.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)
SOURCES = ("/plugins/module_utils/", "/gpunode/provision/plugins/", "/gpu_node/")
GRACE_SECONDS = 1
started = []


def kill_after_grace(pid, number, kill=os.kill):
    """The collection kills a forked child as soon as it has answered, which is before it has saved its data."""
    import contextlib
    import signal
    import time

    deadline = time.monotonic() + (GRACE_SECONDS if number == signal.SIGKILL and pid > 0 else 0)
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.005)
    kill(pid, number)


def start():
    import coverage

    # The copy of coverage.py has a compiled tracer only for this machine's Python.
    core = "sysmon" if sys.version_info >= (3, 12) else "ctrace"
    os.environ.update(COVERAGE_CORE=core, COVERAGE_PROCESS_START=f"{FOLDER}/settings.ini")
    os.environ["LAB_COVERAGE"] = FOLDER
    coverage.process_startup()
    del os.environ["COVERAGE_PROCESS_START"]
    os.kill = kill_after_grace


def start_at_first_source(event, arguments):
    if event == "exec" and not started and any(part in arguments[0].co_filename for part in SOURCES):
        started.append(True)
        start()


sys.addaudithook(start_at_first_source)
