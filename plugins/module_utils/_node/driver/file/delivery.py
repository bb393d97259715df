"""Getting the user's file onto the node, into a place where only root can change it after it was checked."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from ...._core import files
from ...._core.errors import Failed, GpuError, Refused
from ..installed import Kind
from . import source
from .source import Preview

FOLDER = "/var/lib"


class UploadNeeded(Exception):
    """Planning cannot go on without a file of the controller. The action plugin uploads it, and calls again.

    This is no GpuError, so that nothing takes it for a failure. `result` is what the module answers.
    """

    def __init__(self, **needs: Any) -> None:
        super().__init__()
        self.result = {"changed": False, **needs}


def path(kind: Kind) -> str:
    return f"{FOLDER}/gpu-node-{kind.name}.download"


def is_given(values: dict[str, Any]) -> bool:
    """Return whether the options name a file. For one on the controller, `src` is its preview, or at first nothing."""
    return bool((values["src"] or "").strip()) or not values["remote_src"]


@dataclass(frozen=True)
class Delivery:
    path: str
    checksum: str
    src: str | None = field(repr=False)
    """This is None for a file that is still on the controller."""
    preview: Preview | None
    """The action plugin made this of such a file."""

    @classmethod
    def of(cls, kind: Kind, values: dict[str, Any]) -> Delivery | None:
        if not is_given(values):
            return None
        src = (values["src"] or "").strip()
        if src and not source.is_url(src) and not os.path.isabs(src):
            raise Refused(f"{kind.variables}_src must be a URL or an absolute path, for a file on the node.")
        checksum = source.parse_checksum(values["checksum"], f"{kind.variables}_checksum")
        if values["remote_src"]:
            return cls(path(kind), checksum, src, None)
        return cls(path(kind), checksum, None, Preview.decode(json.loads(files.peek(src))) if src else None)

    @property
    def needs_upload(self) -> bool:
        return self.src is None and self._at_path() is None

    def inspect(self) -> Preview:
        """Return the preview of the file, whose checksum is right. This leaves nothing on the node."""
        found = self.preview or self._at_path() or (source.read(self.src) if self.src else None)
        if found is None:
            raise UploadNeeded(needs_preview=source.ONLY_FILE)
        return found.require(self.checksum)

    def fetch(self) -> Preview:
        """Bring the file to `path`, and return its preview."""
        if kept := self._at_path():
            return kept
        if self.src is None:
            raise UploadNeeded(needs_files=[source.ONLY_FILE])
        files.remove(self.path)
        try:
            with open(self.path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
                return source.read(self.src, copy).require(self.checksum)
        except OSError as error:
            raise Failed(f"Cannot write {self.path}: {error.strerror}.") from error

    def _at_path(self) -> Preview | None:
        """Return None unless the file is there. A run that was cut off may have left a part of it, or another file."""
        try:
            return source.read(self.path).require(self.checksum)
        except GpuError:
            return None
