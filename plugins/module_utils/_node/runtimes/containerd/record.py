"""What we did to a config, kept on the node so that any controller can undo it."""

from __future__ import annotations

import hashlib
import os
from dataclasses import asdict, dataclass, field

from ...._core.errors import GpuError
from ...host import state
from ..containerd_shared.daemon import DEFAULT_CONFIG

DROP_IN_HEADER = b"# Written by gpunode.provision, which keeps these handlers in step with the default one.\n"


@dataclass(frozen=True)
class Claims:
    """Which handlers are ours."""

    keys: dict[str, list[list[str]]] = field(default_factory=dict)
    """The keys that we wrote for each handler. Any others in its table are the user's."""
    binaries: dict[str, str] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)
    template: str = "runc"
    target: str = ""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """The container annotations that were last asked for."""
    annotated: dict[str, list[str]] = field(default_factory=dict)
    """Those and the inherited ones. Any others in a handler's list are the user's."""
    enable_cdi: bool | None = None
    """What was last asked for, also of a containerd that has no CDI."""


@dataclass
class Record:
    claims: Claims = field(default_factory=Claims)
    originals: dict[str, str | None] = field(default_factory=dict)
    """Each file without our edits, encoded. None for one that we created."""
    written: dict[str, str | None] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Those that we created."""
    running: dict[str, str | None] = field(default_factory=dict)
    """After an edit without a restart: the files as the daemon read them."""
    invocation: str = ""
    """The start of the unit to which `running` applies."""

    def render(self) -> bytes:
        return state.render(asdict(self)).encode()


def name(config_path: str) -> str:
    if config_path == DEFAULT_CONFIG:
        return "containerd"
    return f"containerd-{hashlib.sha256(config_path.encode()).hexdigest()[:12]}"


def load(config_path: str) -> Record:
    data = state.load(name(config_path))
    try:
        return Record(**{**data, "claims": Claims(**data.get("claims", {}))})
    except TypeError:
        raise GpuError(f"{state.path(name(config_path))} is not a record of this release. Restore it.") from None


def is_operators(binary: object) -> bool:
    return "/nvidia/toolkit/" in str(binary)


def was_taken_from_us(binary: object, ours: object) -> bool:
    """Whether somebody pointed our handler at another runtime. A path that leads nowhere is only damage."""
    return binary != ours and (is_operators(binary) or os.path.isfile(str(binary)))
