"""Our own records, which each boot and the uninstall depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...._core.errors import GpuError
from ...._core.finding import Finding
from ...boot import agent, apply, units
from ...driver.settings import DRIVER, TOOLKIT
from ...gpu import inventory
from ...host import state
from ...partitions import workload
from ...runtimes.settings import RUNTIMES
from ..node import Node

# These also judge the values.
READERS: dict[str, Callable[[], object]] = {
    units.RECORD: agent.recorded_settings,
    workload.RECORD: workload.current,
    **{each.record: each.load for each in (DRIVER, TOOLKIT, RUNTIMES)},
}


def check(_node: Node) -> Iterator[Finding]:
    forbidden = None
    for name in state.names():
        try:
            state.load(name)
            READERS.get(name, dict)()
        except GpuError as error:
            if isinstance(error.__cause__, PermissionError):
                forbidden = error
            else:
                yield _finding(name, error)
    if forbidden:
        raise forbidden


def _finding(name: str, error: GpuError) -> Finding:
    at_boot = name in (*apply.RECORDS, inventory.RECORD)
    harm = "the next boot would not set all of the GPUs up" if at_boot else "a play that needs it would be refused"
    return Finding(
        "record-damaged",
        "packages",
        f"{state.path(name)} cannot be read, so {harm}.",
        [str(error)],
        "Restore the file from a backup, or mend it. Nothing else holds what it held, so do not simply remove it.",
    )
