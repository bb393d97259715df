"""Run Ansible's commands as forks of a process that has loaded it already, which saves two seconds on each."""

import atexit
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import threading

from ansible.release import __version__

from .. import ROOT

# The server relies on internals, so other releases start in the ordinary way.
AVAILABLE = __version__.startswith("2.19.")
MESSAGE_BYTES = 1 << 18
_starting = threading.Lock()


def run(argv, environment, timeout):
    """Exit status, and output with the error output in it."""
    settings = frozenset(item for item in environment.items() if item[0] != "PYTEST_CURRENT_TEST")
    with _starting:
        requests = _server(settings, os.getcwd())
    readers, writers = zip(os.pipe(), os.pipe())
    with open(readers[0]) as output, open(readers[1]) as report:
        try:
            socket.send_fds(requests, [json.dumps(argv).encode()], writers)
        finally:
            for writer in writers:
                os.close(writer)
        pid = report.readline()
        assert pid, "The Ansible server has ended. Its error output says why."
        watchdog = threading.Timer(timeout, _stop, [int(pid)])
        watchdog.start()
        try:
            text = output.read()
            return int(report.readline() or -signal.SIGTERM), text
        except BaseException:
            _stop(int(pid))
            raise
        finally:
            watchdog.cancel()


def _stop(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)


@functools.cache
def _server(settings, folder):
    """Ansible reads its settings and the working folder as it loads, so each combination has a server of its own."""
    environment = dict(settings)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "tests"), environment.get("PYTHONPATH")]))
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-P", "-m", "harness.shortcuts.ansible_server", str(theirs.fileno())]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "pass_fds": [theirs.fileno()]}
        process = subprocess.Popen(argv, env=environment, cwd=folder, **streams)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours
