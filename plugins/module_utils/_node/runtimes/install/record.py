"""Keep the record of the runtimes that we installed.

Their packages stay out of the list of those that came with the driver and the toolkit. `uninstall` purges that list,
and a purge of Debian's Docker deletes its images and volumes.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...host import records
from ...host.record_types import InstalledRuntime

INSTALLING, CONFIGURING, DONE, REMOVING = "installing", "configuring", "done", "removing"


def load() -> dict[str, InstalledRuntime]:
    record = records.INSTALLED_RUNTIMES.load()
    return record["runtimes"] if record else {}


def put(name: str, entry: InstalledRuntime | None) -> None:
    """Store a runtime's entry, or with None forget it. The file goes with its last entry."""
    entries = {other: each for other, each in load().items() if other != name}
    if entry:
        entries[name] = entry
    if entries:
        records.INSTALLED_RUNTIMES.save({"runtimes": entries})
    else:
        records.INSTALLED_RUNTIMES.remove()


def set_stage(name: str, stage: str) -> None:
    entry = load()[name]
    entry["stage"] = stage
    put(name, entry)


def note_added(name: str, versions: dict[str, str], new: set[str], specs: Sequence[str]) -> None:
    """Record the packages that an install is about to add, besides those of an install that was cut off."""
    before = load().get(name)
    packages = sorted(new.union(before["packages"] if before else ()))
    put(name, {"stage": INSTALLING, "packages": packages, "named": list(specs), "versions": versions})
