"""One running probe, whose answers are read as they come: a container with a hung GPU may never end."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from typing import IO, Any

from ..._core import commands
from ..._core.errors import Failed
from . import verdict


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = "/"


class Attempt:
    def __init__(self) -> None:
        self.view: dict[str, Any] | None = None
        """This is what the container got: its device nodes, and the devices that NVML sees."""
        self.answers: dict[str, dict[str, Any]] = {}
        """This is what CUDA did on each device, by UUID."""
        self.started = self.viewed = self.answered = time.monotonic()
        self.reason = ""
        """Once the probe has ended, this explains whatever it did not report."""
        self.overran = False
        self._process: subprocess.Popen[bytes] | None = None
        self._streams: list[IO[bytes]] = []
        self._size = 0

    def start(self, command: Command, folder: str) -> None:
        """Start it as `commands.run` would. Its output goes to unnamed files in `folder`."""
        environment = {key: value for key, value in os.environ.items() if not key.startswith("NVIDIA_")}
        environment.update({"PATH": commands.search_path(), "LC_ALL": "C", **command.env})
        self._streams = [tempfile.TemporaryFile(dir=folder) for _name in ("out", "err")]  # noqa: SIM115
        try:
            # pylint: disable-next=ansible-bad-function  # The core has no AnsibleModule.
            self._process = subprocess.Popen(
                command.argv,
                stdin=subprocess.DEVNULL,
                stdout=self._streams[0],
                stderr=self._streams[1],
                env=environment,
                cwd=command.cwd,
                start_new_session=True,
            )
        except OSError as error:
            raise Failed(f"Cannot run {command.argv[0]}: {error.strerror}.") from error

    @property
    def running(self) -> bool:
        return self._process is not None

    def poll(self) -> None:
        if self._process is None:
            return
        code = self._process.poll()
        if os.fstat(self._streams[0].fileno()).st_size > self._size:
            self._take_answers()
        if code is not None:
            self._process = None
            self.end(f"the probe did not run: {commands.Result(code, *map(_text, self._streams)).reason}")

    def give_up(self, reason: str) -> None:
        self.overran = True
        self.end(reason)

    def end(self, reason: str) -> None:
        """A process that still runs is killed and abandoned, because a sick GPU can hold it beyond SIGKILL."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process, self.reason = None, reason
        for stream in self._streams:
            stream.close()

    def _take_answers(self) -> None:
        output = _text(self._streams[0])
        self._size = len(output)
        view, answers = verdict.read_survey(output)
        if view and not self.view:
            self.viewed = time.monotonic()
        if len(answers) > len(self.answers):
            self.answered = time.monotonic()
        self.view, self.answers = view, answers


def _text(stream: IO[bytes]) -> str:
    """The writer shares the file's position, which must not move."""
    return os.pread(stream.fileno(), os.fstat(stream.fileno()).st_size, 0).decode(errors="replace")
