"""Commands with a time limit and a known environment."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

from . import system
from .errors import Failed, HungError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CLONE_NEWNS = 0x20000


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def reason(self) -> str:
        """Return the end of the output, where commands say why they failed."""
        lines = (self.err.strip() or self.out.strip()).splitlines()
        return "\n".join(lines[-8:])[-1500:] or f"exit status {self.code}"


def search_path() -> str:
    """Return the caller's PATH, then the system folders, which sudo and unprivileged logins may leave out."""
    return os.pathsep.join(filter(None, [system.BIN if system.IS_COS else "", os.environ.get("PATH"), SYSTEM_PATH]))


def which(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def _enter_node(cwd: str) -> None:
    """From a pod, a command gets the mounts of the node's first process."""
    if ctypes.CDLL(None).setns(os.open("/proc/1/ns/mnt", os.O_RDONLY), CLONE_NEWNS):
        raise OSError
    os.chdir(cwd)


def _wait(process: subprocess.Popen[bytes], timeout: float) -> int:
    """With a time limit, `Popen.wait` looks only every 50 ms. From Linux 5.3 on, the kernel tells us at once."""
    try:
        descriptor = os.pidfd_open(process.pid)
    except (AttributeError, OSError):
        return process.wait(timeout)
    try:
        poller = select.poll()
        poller.register(descriptor)
        return process.wait(None if poller.poll(max(timeout, 0) * 1000) else 0)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _input(text: str) -> Iterator[int]:
    if not text:
        yield subprocess.DEVNULL
        return
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "w", encoding="utf-8") as stream:
            stream.write(text)
        yield reading


def _output() -> IO[bytes]:
    """Return a file in memory, since a full disk would swallow the very message that names it."""
    try:
        return open(os.memfd_create("output"), "w+b")
    except (AttributeError, OSError):
        return tempfile.TemporaryFile()


def run(
    argv: Sequence[str],
    *,
    timeout: float = 60,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    cwd: str = "/",
    secret: str = "",
) -> Result:
    """Run a command. One that overruns is killed and abandoned, because a sick GPU can hold it beyond SIGKILL.

    Output goes to unnamed files, so nothing the command leaves behind holds a stream or lock of ours.
    NVIDIA's tools take settings from NVIDIA_* variables, so those are not inherited.
    `secret` is a few lines for its standard input, which reach neither a disk nor the list of processes.
    """
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NVIDIA_")}
    environment.update({"PATH": search_path(), "LC_ALL": "C", **(env or {})})
    with _output() as out, _output() as err, _input(secret) as stdin:
        try:
            # pylint: disable-next=ansible-bad-function  # This also runs in gpu-node, which has no AnsibleModule.
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=out,
                stderr=err,
                env=environment,
                cwd=cwd,
                start_new_session=True,
                preexec_fn=partial(_enter_node, cwd) if system.HOST_ROOT else None,
            )
        except OSError as error:
            raise Failed(f"Cannot run {argv[0]}: {error.strerror}.") from error
        except subprocess.SubprocessError as error:
            raise Failed(f"Cannot run {argv[0]} on the node: the pod must be privileged and have hostPID.") from error
        try:
            code = _wait(process, timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise HungError(f"{argv[0]} did not finish within {timeout:g} s.") from None
        out.seek(0)
        err.seek(0)
        result = Result(code, out.read().decode(errors="replace"), err.read().decode(errors="replace"))
    if check and code:
        raise Failed(f"`{' '.join(argv)}` failed: {result.reason}")
    return result
