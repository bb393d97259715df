"""The node's monitoring services. They keep every GPU open, and nobody's work ends when they stop."""

from __future__ import annotations

from ..._core import files
from ..host import processes

DCGM = "nvidia-dcgm.service"
EXPORTER = "nvidia-dcgm-exporter.service"
# Each list is in the order in which they start. These are the ones that the collection installs.
UNITS = (DCGM, EXPORTER)
# The management stack of a DGX. Stopping the first also stops the others, but does not wait for them.
NVSM = tuple(f"nvsm{part}.service" for part in ("", "-mqtt", "-core", "-api-gateway", "-notifier", "-exporter"))
ALL = ("dcgm.service", *UNITS, "dcgm-exporter.service", *NVSM)


def owns(process: processes.Process) -> bool:
    """By its unit, since the same programs in a pod are not ours to stop."""
    groups = files.peek(f"/proc/{process.pid}/cgroup").splitlines()
    return any(group.endswith(f"/system.slice/{unit}") for group in groups for unit in ALL)
