"""The Docker daemon that holds the nodes: the machine's own if it answers, otherwise a private one."""

import functools
import os
import shutil
import subprocess
import time
from pathlib import Path

from . import machine
from .machine import LabError

# dockerd would adopt a containerd that listens in /run/containerd, so it gets a folder of its own there.
_LAUNCH = """
state=$1; shift
mkdir -p "$state/containerd" /run/containerd
mount --bind "$state/containerd" /run/containerd
PATH=$PATH:/usr/sbin:/sbin exec dockerd "$@"
"""


def docker(*arguments, **options):
    return machine.run(*command(), *arguments, **options)


def command():
    """The words that start a docker command line for the lab's daemon."""
    return list(_running() or _start())


def is_running():
    return _running() is not None


def has_image(tag):
    return docker("image", "inspect", tag, check=False).returncode == 0


def stop_private():
    """Stop the private daemon, if there is one. The machine's own Docker is never stopped."""
    with machine.lock("docker"):
        pid = _private_pid()
        if pid is None:
            return
        machine.say(f"stopping the private Docker daemon (pid {pid})")
        root = machine.as_root("stop the private Docker daemon")
        machine.run(*root, "sh", "-c", f"kill {pid}")
        deadline = time.monotonic() + 60
        while _private_pid() is not None:
            if time.monotonic() > deadline:
                raise LabError(f"The private Docker daemon (pid {pid}) did not stop within a minute.")
            time.sleep(0.1)
        _system.cache_clear()


def _state_dir():
    # Not in the cache folder: the path of a socket is limited to 108 bytes.
    return Path("/run/gpunode-lab") / machine.digest(str(machine.cache_dir()))


def _private():
    return ("docker", "--host", f"unix://{_state_dir()}/docker.sock")


def _answers(words):
    return machine.run(*words, "version", check=False, timeout=60).returncode == 0


@functools.cache
def _system():
    if not shutil.which("docker"):
        return None
    probe = machine.run("docker", "version", check=False, timeout=60)
    if probe.returncode == 0:
        return ("docker",)
    if "permission denied" in probe.stderr.lower():
        words = (*machine.as_root("use this machine's Docker (or join the group docker)"), "docker")
        return words if _answers(words) else None
    return None


def _running():
    if _private_pid() is not None:
        return _private() if (_state_dir() / "ready").exists() else None
    return _system()


def _private_pid():
    """The daemon's pid, unless the pid file is stale."""
    pid_file = _state_dir() / "docker.pid"
    try:
        pid = int(pid_file.read_text())
        return pid if os.fsencode(pid_file) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
    except (OSError, ValueError):
        return None


def _start():
    machine.install_missing(["docker.io"])
    with machine.lock("docker"):
        _system.cache_clear()
        if _running():
            return _running()
        root = machine.as_root("start a private Docker daemon")
        state, log = _state_dir(), machine.cache_dir() / "dockerd.log"
        launched = _launch(root, state, log) if _private_pid() is None else None
        deadline = time.monotonic() + 120
        while not _answers(_private()):
            if time.monotonic() > deadline or (launched and launched.poll() is not None):
                raise LabError(f"The private Docker daemon did not start. {log} ends:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        machine.run(*root, "touch", state / "ready")
        return _private()


def _launch(root, state, log):
    cache = machine.cache_dir()
    machine.say(f"no Docker is running: starting a private daemon, with its data in {cache}")
    stale = ["ready", "docker.pid", "docker.sock", "exec/containerd/containerd.pid"]
    machine.run(*root, "rm", "-f", *(state / name for name in stale))
    machine.run(*root, "install", "-d", "-m", "0755", state.parent, state)
    (cache / "daemon.json").write_text("{}\n")
    options = [
        f"--host=unix://{state}/docker.sock",
        f"--group={os.getgid()}",
        f"--pidfile={state}/docker.pid",
        f"--exec-root={state}/exec",
        f"--data-root={cache}/docker",
        f"--config-file={cache}/daemon.json",
        "--bridge=none",
        "--iptables=false",
        "--ip-masq=false",
    ]
    with open(log, "w") as output:
        return subprocess.Popen(
            [*root, "setsid", "--wait", "unshare", "--net", "--mount", "sh", "-ec", _LAUNCH, "sh", state, *options],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
        )
