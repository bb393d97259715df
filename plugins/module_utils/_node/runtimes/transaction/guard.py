"""For a change that a pod carries out itself: a shell on the node that takes it back if the pod dies meanwhile.

With containerd down no pod could start to do that, and the node need not have a Python.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ...._core import commands, files
from ...host import lock, systemd
from ..stored import decode
from . import worker
from .journal import Journal


@contextmanager
def watching(change: Journal) -> Iterator[None]:
    folder, unit = f"{os.path.dirname(lock.PATH)}/{change.KIND}-fallback", worker.UNIT.format(change.KIND)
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
