"""Filters that turn the results of modules into what the playbook site and the role nvidia_runtime do next."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

DOCUMENTATION = r"""
name: _site_plan
short_description: Turn the results of modules into the next steps
description: Private to this collection. The docstring of each filter says what it returns.
"""

Result = Mapping[str, Any]

SOFTWARE = ("workload", "iommu", "vgpu_manager", "vgpu_guest", "driver", "images", "toolkit", "cdi")


def site_plan(results: Mapping[str, Result]) -> dict[str, Any]:
    """Return whether a node has software to `install` at once, whether it joins the `roll`, and the `reasons` for that.

    A node is rebuilt if it switches its workload, passes GPUs through or reboots. Then its software waits for the roll.
    """
    changing = {step for step, result in results.items() if result.get("changes")}
    reboots = any(results[step].get("reboot_required") for step in SOFTWARE)
    needs = {
        "rebuild": results["workload"]["switching"] or "vfio" in changing or reboots,
        "partition": "mig" in changing or "vgpu" in changing,
        "restart": "runtime" in changing,
    }
    reasons = [reason for reason, needed in needs.items() if needed]
    install = not needs["rebuild"] and not changing.isdisjoint(SOFTWARE)
    return {"install": install, "roll": bool(reasons), "reasons": reasons}


def regular_files(results: list[Result]) -> list[str]:
    """Return the paths at which a loop over ansible.builtin.stat found a regular file."""
    return [result["stat"]["path"] for result in results if result["stat"].get("isreg")]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"_{each.__name__}": each for each in (site_plan, regular_files)}
