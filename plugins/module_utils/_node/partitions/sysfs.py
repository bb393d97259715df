"""Write to the kernel's files."""

from __future__ import annotations

import os

from ..._core.errors import Failed
from ..gpu import kmod
from ..host import isolate

SECONDS = 60


def write(path: str, text: str) -> None:
    """Write from a child, since a write to a device that is in use can sleep until its user lets go."""

    def work() -> None:
        try:
            descriptor = os.open(path, os.O_WRONLY)
            os.write(descriptor, f"{text}\n".encode())
            os.close(descriptor)
        except OSError as error:
            raise Failed(f"Writing {text or 'nothing'} to {path} failed: {error.strerror}.") from error

    kmod.refuse_if_stuck()
    isolate.call(path, work, SECONDS)
