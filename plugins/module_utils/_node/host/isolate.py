"""Run a function that may hang or crash in a child process."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..._core import files, wait
from ..._core.errors import ChildCrashed, Failed, GpuError, HungError, Refused

PROCESS_NAME = "gpu-node-probe"
_ERRORS = {"hung": HungError, "refused": Refused, "failed": Failed}


def stream(what: str, produce: Callable[[], Iterator[Any]], timeout: float) -> Iterator[Any]:
    """Yield the JSON values that `produce` yields in a child, so that a hang loses only what came after it."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        _child(writer, produce)
    os.close(writer)
    deadline = time.monotonic() + timeout
    pending = b""
    try:
        while True:
            if not select.select([reader], [], [], max(0, deadline - time.monotonic()))[0]:
                raise HungError(f"{what} did not answer within {timeout:g} s.")
            chunk = os.read(reader, 1 << 16)
            if not chunk:
                raise Failed(f"{what} crashed.")
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                kind, value = json.loads(line)
                if kind == "bug":
                    raise ChildCrashed(f"A child process met a bug while it waited for {what}:\n{value}")
                if kind in _ERRORS:
                    raise _ERRORS[kind](value)
                if kind == "end":
                    return
                yield value
    finally:
        os.close(reader)
        _abandon(pid)


def call(what: str, function: Callable[[], Any], timeout: float) -> Any:
    """Return the JSON value that `function` returns in a child."""
    (value,) = stream(what, lambda: iter([function()]), timeout)
    return value


def each(
    function: Callable[[Any], Any], items: Sequence[Any], what: str = "", gap: float | None = None
) -> Iterator[Any]:
    """In the child, yield results as they come, so that one item that hangs holds back no other.

    Once one has come, `what` counts as hung if `gap` seconds pass without another.
    """
    results: queue.Queue[Any] = queue.Queue()

    def work(item: Any) -> None:
        try:
            results.put(function(item))
        except Exception as error:
            results.put(error)

    for item in items:
        threading.Thread(target=work, args=(item,), daemon=True).start()
    for number in range(len(items)):
        try:
            result = results.get(timeout=gap if number else None)
        except queue.Empty:
            raise HungError(f"{what} did not answer within {gap:g} s.") from None
        if isinstance(result, Exception):
            raise result
        yield result


def _abandon(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    wait.until(lambda: os.waitpid(pid, os.WNOHANG)[0], 0.1, 0.002)


def _child(writer: int, produce: Callable[[], Iterator[Any]]) -> None:
    try:
        os.setsid()
        _drop_descriptors(keep=writer)
        with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write(PROCESS_NAME)
        with os.fdopen(writer, "w", buffering=1) as pipe:
            try:
                for value in produce():
                    pipe.write(json.dumps(["value", value]) + "\n")
                pipe.write('["end", null]\n')
            except (GpuError, OSError) as error:
                kind = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "failed")
                pipe.write(json.dumps([kind, str(error)]) + "\n")
            except Exception:
                pipe.write(json.dumps(["bug", traceback.format_exc()]) + "\n")
    finally:
        os._exit(0)


def _drop_descriptors(keep: int) -> None:
    """Point inherited streams and locks at /dev/null. In-memory files stay: libraries are imported from one."""
    null = os.open(os.devnull, os.O_RDWR)
    for name in files.listdir("/proc/self/fd"):
        target = files.link_name(f"/proc/self/fd/{name}")
        if int(name) not in (keep, null) and target is not None and not target.startswith("memfd:"):
            os.dup2(null, int(name))
