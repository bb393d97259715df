"""What an upgrade and a repair share while a node is out of service: the terms of the run, and what to bring back."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ..host import record_types

# In order. From SWITCHED on, the driver or the layout may differ from what the node had. A repair never switches.
PREPARED, STOPPED, SWITCHED, CLOSING = "prepared", "stopped", "switched", "closing"
# A move to another allocator has this stage alone between PREPARED and CLOSING.
MOVING = "moving"
FAILURE_CHARACTERS = 4000


@dataclass(frozen=True)
class Terms:
    """These say how one run may take the node out of service. None of them is stored."""

    turn: str | None
    failure: str | None
    has_cluster: bool
    own_drain: bool
    own_return: bool | None
    """It is none where the variable is left out."""
    stop_vms: bool
    timeout: int
    accept_seconds: int
    dcgm_level: int
    allow_reboot: bool
    allow_disruption: bool


@dataclass
class Outage(ABC):
    turn: int = 0
    """This is the lease of the run that is in charge. Any other run is refused."""
    stage: str = PREPARED
    failure: str | None = None
    """This says why the node is being rolled back, or left out."""
    drains: list[str] = field(default_factory=list)
    returns: bool = False
    """This says whether the user's return tasks have to pass before the node is back in service."""
    recorded_layouts: dict[str, record_types.Layout] = field(default_factory=dict)
    seen_layouts: dict[str, record_types.Layout] = field(default_factory=dict)
    units: list[str] = field(default_factory=list)
    enabled: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    machines: list[str] = field(default_factory=list)
    boot_id: str = ""
    """It is empty until the daemons are stopped."""

    @abstractmethod
    def save(self) -> None: ...

    def take_over(self) -> None:
        """Take the lease. The node's clock numbers the leases, since those of two controllers may differ."""
        self.turn = max(self.turn + 1, time.time_ns() // 1000)
        self.save()
