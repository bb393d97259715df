"""Store for later runs those settings of the nvidia_runtime role that no runtime's config can tell."""

from __future__ import annotations

from typing import Any

from ..._core.plan import Plan
from ..cdi import previous
from ..host import records
from ..host.stored_settings import StoredSettings

RUNTIMES = StoredSettings(
    records.RUNTIME_SETTINGS, {"manage": [], "config_path": None, "executable": None, "enable_cdi": True}
)


def plan(given: dict[str, Any]) -> Plan:
    """Plan the record. The result's `settings` lacks those that each runtime is to keep as it has them."""
    values = RUNTIMES.complete(given)
    chosen = RUNTIMES.chosen(values)
    result = RUNTIMES.plan(values) if chosen else RUNTIMES.plan_forget()
    # A run that was cut off may have moved the spec and not reached the runtimes.
    spec_dirs = previous.chosen_spec_dirs() if given["spec_dirs"] is None else given["spec_dirs"]
    told = {"manage": [], "enable_cdi": given["enable_cdi"], "spec_dirs": spec_dirs, **chosen}
    result.result["settings"] = {name: value for name, value in told.items() if value is not None}
    return result


def managed(given: list[str] | None) -> list[str]:
    """Return the runtimes that the user has named, now or earlier. An empty list stands for all that are found."""
    return list(RUNTIMES.complete({"manage": given})["manage"])


def with_containerd(given: dict[str, Any]) -> dict[str, Any]:
    """Return a module's arguments, with the config and the program of containerd that the role was last given."""
    values = RUNTIMES.complete(given)
    return {**given, "config_path": values["config_path"], "executable": values["executable"]}
