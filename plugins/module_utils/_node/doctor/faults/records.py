"""Our own records, which each boot and the uninstall depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...._core.errors import GpuError
from ...._core.finding import Finding
from ...boot import apply
from ...cdi import previous
from ...driver.settings import DRIVER, TOOLKIT
from ...host import records
from ...host.state import Record
from ...partitions import workload
from ...runtimes.settings import RUNTIMES
from ..node import Node

# These also judge the values.
READERS: dict[str, Callable[[], object]] = {
    records.CDI.name: previous.recorded,
    records.WORKLOAD.name: workload.current,
    **{each.record.name: each.load for each in (DRIVER, TOOLKIT, RUNTIMES)},
}


def check(_node: Node) -> Iterator[Finding]:
    forbidden = None
    for record in records.present():
        try:
            record.load()
            READERS.get(record.name, dict)()
        except GpuError as error:
            if isinstance(error.__cause__, PermissionError):
                forbidden = error
            else:
                yield _finding(record, error)
    if forbidden:
        raise forbidden


def _finding(record: Record[object], error: GpuError) -> Finding:
    at_boot = record in (*apply.RECORDS, records.GPUS)
    harm = "the next boot would not set all of the GPUs up" if at_boot else "a play that needs it would be refused"
    return Finding(
        "record-damaged",
        "packages",
        f"{record.path} cannot be read, so {harm}.",
        [str(error)],
        "Restore the file from a backup, or fix it. Nothing else holds what it held, so do not simply remove it.",
    )
