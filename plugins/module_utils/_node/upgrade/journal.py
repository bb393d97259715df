"""/etc/gpu-node/upgrade.json: all that it takes to finish or undo a node's upgrade, from any controller."""

from __future__ import annotations

import os
import shutil
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._core import files
from ..._core.errors import GpuError
from ..host import state

NAME = "upgrade"
# Not under /var/cache, which people empty when a disk is full.
CACHE = "/var/lib/gpu-node-upgrade"
# In order. From SWITCHED on, the driver or the layout may differ from what the node had.
PREPARED, STOPPED, SWITCHED, CLOSING = "prepared", "stopped", "switched", "closing"
FAILURE_CHARACTERS = 4000


@dataclass
class Journal:
    version: str | None
    """Of the driver that the node had."""
    flavour: str | None
    turn: int = 0
    """Of the run that is in charge. Any other is refused."""
    stage: str = PREPARED
    failure: str | None = None
    """Why the node is going back."""
    drains: list[str] = field(default_factory=list)
    repartitions: bool = False
    reconfigures: bool = False
    """Whether the upgrade has had module parameters or a layout to apply."""
    verifies: bool = False
    """Whether the user's verify tasks have to pass before the commit."""
    returns: bool = False
    """Whether the user's return tasks have to pass before the node is back in service."""
    new: dict[str, Any] | None = None
    old: dict[str, Any] | None = None
    module_params: dict[str, str] | None = None
    """The earlier ones, if the upgrade changes them."""
    recorded_layouts: dict[str, Any] = field(default_factory=dict)
    seen_layouts: dict[str, Any] = field(default_factory=dict)
    units: list[str] = field(default_factory=list)
    enabled: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    machines: list[str] = field(default_factory=list)
    boot_id: str = ""
    """Empty until the daemons are stopped."""

    @property
    def is_as_it_was(self) -> bool:
        """Whether the node has what it last served with, because it was never changed or has been rolled back."""
        return self.stage == PREPARED or (self.stage == CLOSING and bool(self.failure or not self.boot_id))

    def save(self, **changes: object) -> None:
        vars(self).update(changes)
        state.save(NAME, asdict(self))

    def take_over(self) -> None:
        """The node's clock numbers the turns, since those of two controllers may differ."""
        self.save(turn=max(self.turn + 1, time.time_ns() // 1000))


def load() -> Journal | None:
    record = state.load(NAME)
    try:
        return Journal(**record) if record else None
    except TypeError as error:
        raise GpuError(
            f"{state.path(NAME)} is not a record of an upgrade ({error}). Mend it, or remove it and check the node."
        ) from error


def held(turn: str | None) -> Journal:
    found = load()
    if found is None or str(found.turn) != turn:
        raise GpuError("Another run of the upgrade has taken this node over, so this one leaves it alone.")
    return found


def drop_cache() -> None:
    shutil.rmtree(CACHE, ignore_errors=True)
    for name in ("new", "old"):
        files.remove(file_path(name))


def file_path(name: str) -> str:
    """For a driver that comes as one file. The role copies it there, so its folder must exist."""
    return f"{CACHE}-{name}.download"


def has_cache() -> bool:
    return any(map(os.path.exists, (CACHE, file_path("new"), file_path("old"))))
