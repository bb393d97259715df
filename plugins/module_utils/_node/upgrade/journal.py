"""The journal holds all that it takes to finish or undo a node's upgrade, from any controller."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, field
from typing import Any, Union

from ..._core import files
from ..._core.errors import Refused
from ..host import record_types, records
from .outage import CLOSING, PREPARED, Outage

# Not under /var/cache, which people empty when a disk is full.
CACHE = "/var/lib/gpu-node-upgrade"
StoredDriver = Union[record_types.DriverFile, record_types.DriverPackages]


@dataclass
class _Before:
    version: str | None
    """This is the version of the driver that the node had."""
    flavour: str | None


@dataclass
class Journal(Outage, _Before):
    repartitions: bool = False
    reconfigures: bool = False
    """This says whether the upgrade has had module parameters or a layout to apply."""
    verifies: bool = False
    """This says whether the user's verify tasks have to pass before the commit."""
    new: StoredDriver | None = None
    old: StoredDriver | None = None
    module_params: dict[str, str] | None = None
    """These are the previous parameters, if the upgrade changes them."""
    figures: list[dict[str, Any]] | None = None
    """These are what the GPUs did under load before the change. With them, the node has to pass that test after it."""
    ecc: dict[str, bool] = field(default_factory=dict)
    """These are the previous modes of the GPUs whose ECC mode the upgrade changes."""
    move: record_types.Move | None = None

    @property
    def is_as_it_was(self) -> bool:
        """Return whether the node has what it last served with, because it was never changed or was rolled back."""
        return self.stage == PREPARED or (self.stage == CLOSING and bool(self.failure or not self.boot_id))

    def save(self) -> None:
        records.UPGRADE.save(self)


def load() -> Journal | None:
    record = records.UPGRADE.load()
    try:
        return Journal(**record) if record else None
    except TypeError as error:
        raise records.UPGRADE.damaged(f"it is not a record of an upgrade ({error})") from error


def held(turn: str | None) -> Journal:
    found = load()
    if found is None or str(found.turn) != turn:
        raise Refused("Another run of the upgrade has taken this node over, so this one leaves it alone.")
    return found


def drop_cache() -> None:
    shutil.rmtree(CACHE, ignore_errors=True)
    for name in ("new", "old"):
        files.remove(file_path(name))


def file_path(name: str) -> str:
    """Return where a driver that comes as one file is kept."""
    return f"{CACHE}-{name}.download"


def has_cache() -> bool:
    return any(map(os.path.exists, (CACHE, file_path("new"), file_path("old"))))
