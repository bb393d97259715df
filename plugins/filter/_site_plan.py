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
# The task file of nvidia_runtime for each runtime besides containerd, and for each owner of a runtime's config.
RUNTIMES = {"k3s": "k3s.yml", "rke2": "k3s.yml", "crio": "crio.yml", "docker": "docker.yml", "podman": "podman.yml"}
OWNERS = dict.fromkeys(("k0s", "microk8s", "eks", "kubespray", "openshift"), "snippet.yml")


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


def runtime_task_files(managed: list[str], found: list[str]) -> list[str]:
    """Return the task files for the runtimes that the user names, or else for those that were found.

    A program that owns containerd's config counts wherever containerd does.
    """
    files = RUNTIMES | OWNERS
    chosen = [*managed, *(name for name in found if not managed or name in OWNERS)]
    return list(dict.fromkeys(files[name] for name in chosen if name in files))


def runtime_summary(results: list[Result]) -> dict[str, Any]:
    """Return one result for all runtimes. One without handlers, such as Podman, does not count as configured."""
    configured = [result for result in results if result.get("configured") and result.get("handlers")]
    return {
        "changes": [change for result in results for change in result.get("changes", [])],
        "restart_required": any(result.get("restart_required") for result in results),
        "configured": bool(configured),
        "handlers": sorted({name for result in configured for name in result["handlers"]}),
    }


def regular_files(results: list[Result]) -> list[str]:
    """Return the paths at which a loop over ansible.builtin.stat found a regular file."""
    return [result["stat"]["path"] for result in results if result["stat"].get("isreg")]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"_{each.__name__}": each for each in (site_plan, runtime_task_files, runtime_summary, regular_files)}
