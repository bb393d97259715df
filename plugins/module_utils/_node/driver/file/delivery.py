"""Getting the user's file onto the node, into a place where only root can change it after it was checked."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from ...._core import files
from ...._core.errors import GpuError
from ..installed import Kind
from . import source
from .source import Preview

FOLDER = "/var/lib"


def path(kind: Kind) -> str:
    return f"{FOLDER}/gpu-node-{kind.record}.download"


@dataclass(frozen=True)
class Delivery:
    path: str
    checksum: str
    src: str | None = field(repr=False)
    """None for a file on the controller, which the role describes in `preview` and then copies to `path`."""
    preview: Preview | None

    @classmethod
    def of(cls, kind: Kind, values: dict[str, Any]) -> Delivery | None:
        src = (values["src"] or "").strip()
        if not (src or values["upload"]):
            return None
        if src and not source.is_url(src) and not os.path.isabs(src):
            raise GpuError(f"{kind.variables}_src must be a URL or an absolute path, for a file on the node.")
        checksum = source.parse_checksum(values["checksum"], f"{kind.variables}_checksum")
        return cls(path(kind), checksum, src or None, Preview.decode(values["preview"]) if values["preview"] else None)

    def look(self, *, keep: bool) -> tuple[Preview | None, bool]:
        """The checked file, if it can be seen from here, and whether it is at `path`. `keep` brings it there."""
        if self.preview:
            self.preview.require(self.checksum)
        arrived = self._arrived()
        if arrived:
            return self.preview or arrived, True
        if self.src is None:
            if keep and self.preview and os.path.exists(self.path):
                raise GpuError(f"{self.preview.name} changed while it was copied to the node. Run again.")
            return self.preview, False
        if not keep:
            return source.read(self.src).require(self.checksum), False
        files.remove(self.path)
        try:
            with open(self.path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
                return source.read(self.src, copy).require(self.checksum), True
        except OSError as error:
            raise GpuError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _arrived(self) -> Preview | None:
        """A run that was cut off may have left a part of the file, or another file."""
        try:
            return source.read(self.path).require(self.checksum)
        except GpuError:
            return None
