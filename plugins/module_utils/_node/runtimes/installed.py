"""Tell which container runtimes are ours to set up, which we have changed, and the newest CDI format they read."""

from __future__ import annotations

from ..._core import versions
from ..host import records
from . import owner, programs, registry
from .interface import USUAL_CDI_VERSION


def names() -> list[str]:
    """Return the runtimes that are installed or running, and the program that owns a config of theirs.

    On OpenShift a file that differs from the MachineConfig degrades the pool, so its runtimes are not ours to set up.
    """
    owned_by = owner.find()
    if owned_by == "openshift":
        return [owned_by]
    found = programs.names()
    return [*found, owned_by] if owned_by else found


def changed_by_us() -> list[str]:
    """Return the runtimes whose records or files show changes of ours. One that has since been removed is left out."""
    recorded = {record.name.partition("-")[0] for record in records.present()}
    present = names()
    return sorted(
        each.name
        for each in registry.MANAGED
        if each.name in present and (each.name in recorded or each.has_our_header())
    )


def newest_cdi_version(runtimes: list[programs.Installation]) -> str:
    """Return the newest format that every one of these runtimes reads."""
    limits = []
    for runtime in runtimes:
        table = registry.BY_NAME[runtime.name].cdi_versions
        reached = [cdi for first, cdi in table.items() if versions.key(first) <= versions.key(runtime.version or "")]
        limits += reached[-1:]
    return min(limits, key=versions.key, default=USUAL_CDI_VERSION)
