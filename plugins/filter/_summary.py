"""Filters for the summary with which each playbook ends."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..plugin_utils._summary import outcome, readers, text

DOCUMENTATION = r"""
name: _summary
short_description: Sum up a run
description: Private to this collection. The docstring of each filter says what it returns.
"""

Variables = Mapping[str, Any]

LAYERS = {
    **{name: name.upper() for name in ("iommu", "mig", "cdi")},
    "vfio": "passthrough",
    "vgpu": "vGPU",
    "vgpu_manager": "vGPU manager",
    "vgpu_guest": "vGPU guest",
}
DROPPED = "Ansible had already dropped this host, at its own failure or at one that ends the run for all. See above."
WITH_OTHERS = "A task that acts for several nodes failed on another one, which ends the run for all of them."


def summary(
    hosts: Iterable[str],
    hostvars: Mapping[str, Variables],
    playbook: str,
    left: Collection[str],
    *,
    check: bool,
    whole: bool,
    name: str = "",
) -> list[str]:
    """Return the summary's lines. `left` are the hosts that are still in the run.

    `whole` asks for every detail, and a `name` is shown in place of the host's.
    """
    outcomes, clusters, left = {}, {}, set(left)
    for host in hosts:
        variables = hostvars[host]
        found = readers.read(playbook, variables, check)
        if host not in left and not variables.get("_gpu_failure"):
            found = replace(found, verdict=outcome.FAILED, cause=DROPPED)
        outcomes[name or host] = found
        if cluster := readers.of_cluster(playbook, variables, check):
            clusters[host] = cluster
    named = {}
    for host, each in clusters.items():
        subject = "The cluster" if each.has or playbook != "site" else "The consumers"
        named[f"{subject} of {host}" if len(clusters) > 1 else subject] = each
    blocks = [*({subject: each} for subject, each in named.items()), outcomes]
    return [line for block in blocks for line in text.lines(block, whole)]


def verdict(variables: Variables, playbook: str, check: bool) -> dict[str, Any]:
    """Return whether a host `fails` the run, whether its connection was `lost`, and a `msg` for that."""
    found, failure = readers.read(playbook, variables, check), variables.get("_gpu_failure") or {}
    return {
        # The doctor's own setting says which of its verdicts fail, and has left a failure for those.
        "fails": bool(failure) or (playbook != "doctor" and found.verdict in outcome.FAILING),
        "lost": bool(failure.get("lost")),
        "msg": f"The verdict is: {found.verdict}. The summary above says why.",
    }


def failure(result: Variables, task: Variables) -> dict[str, Any]:
    """Return the `cause` of a task's failure in sentences, and whether the connection was `lost`."""
    if not task:
        return {"cause": WITH_OTHERS, "lost": False}
    if task.get("no_log"):
        return {"cause": f"The task '{task.get('name')}' failed, and no_log hides why.", "lost": False}
    results = [each for each in result.get("results", []) if isinstance(each, Mapping) and each.get("failed")]
    told = [each.get(key) for each in results or [result] for key in ("msg", "module_stderr", "stderr")]
    cause = "\n".join(str(each).strip() for each in told if each)
    return {"cause": cause or f"The task '{task.get('name')}' failed.", "lost": bool(result.get("lost"))}


def announcement(hosts: Iterable[str], hostvars: Mapping[str, Variables], stage: str) -> list[str]:
    """Return lines that say what the hosts are about to do in a stage of site."""
    planned = {}
    for host in hosts:
        variables = hostvars[host]
        steps = variables.get("_gpu_stages", {}).get(stage, [])
        planned[host] = {LAYERS.get(name, name): variables["_gpu_plan"]["steps"][name]["changes"] for name in steps}
    return text.plan_lines(planned)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"_{each.__name__}": each for each in (summary, verdict, failure, announcement, text.plan_lines)}
