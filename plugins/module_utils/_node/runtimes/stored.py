"""Name and load the records of all runtimes, and encode the files' content for them."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

from ..._core import files
from ..host.state import DamagedError, Record

T = TypeVar("T")
DROP_IN_HEADER = b"# Written by gpunode.provision, which keeps these handlers in step with the default one.\n"


def for_config(record: Record[T], config_path: str, usual_path: str) -> Record[T]:
    """Return the record of one config. A config in an unusual place has a record of its own."""
    if config_path == usual_path:
        return record
    return record.renamed(f"{record.name}-{hashlib.sha256(config_path.encode()).hexdigest()[:12]}")


def load(record: Record[Any], build: Callable[..., T], remedy: str = "Restore it") -> T:
    """Call `build` with the record's members. Raise DamagedError for one that it does not know, and would lose."""
    members = record.load() or {}
    try:
        return build(**members)
    except TypeError:
        raise DamagedError(
            f"{record.path} is not a record of this release. {remedy}, or use the release that wrote it."
        ) from None


def is_our_drop_in(path: str) -> bool:
    """Return whether a file has our header, which tells that it is ours even if the record is lost."""
    return files.peek(path).startswith(DROP_IN_HEADER.decode().rstrip())


def encode(content: bytes | None) -> str | None:
    return None if content is None else base64.b64encode(content).decode()


def decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)
