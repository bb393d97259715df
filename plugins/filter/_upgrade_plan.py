"""Filters that turn the preflight of an upgrade into a plan for the fleet and for each node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError

DOCUMENTATION = r"""
name: _upgrade_plan
short_description: Turn the preflight of an upgrade into a plan
description: Private to this collection. The docstring of each filter says what it returns.
"""

MOVES = {
    "device-plugin": "the GPUs move from the device plugin to DRA",
    "dra": "the GPUs move from DRA to the device plugin",
}


def fleet_versions(hosts: list[str], seen: list[dict[str, Any]], keeping: bool = False) -> dict[str, str]:
    """Return, for each system, the newest version that is offered to all of its nodes that have one to choose.

    `seen` is the preflight of each host. The version of an unfinished upgrade goes before a newer one. With `keeping`,
    nodes keep their versions unless they are asked for others.
    """
    systems: dict[str, dict[str, list[str]]] = {}
    for host, result in zip(hosts, seen, strict=True):
        if not (result["resumes"] or (keeping and result["keeps"])):
            systems.setdefault(result["system"], {})[host] = list(result["offered"])
    begun = {each["system"]: [each["keeps"]] for each in seen if each["resumes"] and each["keeps"] != each["version"]}
    return {system: _common(system, offers, begun.get(system, [])) for system, offers in systems.items()}


def _common(system: str, offers: dict[str, list[str]], preferred: list[str]) -> str:
    for version in (*preferred, *next(iter(offers.values()))):
        if all(version in each for each in offers.values()):
            return version
    examples = {", ".join(versions): host for host, versions in offers.items()}
    listed = "; ".join(f"{host} can have {versions}" for versions, host in examples.items())
    raise AnsibleFilterError(
        f"No driver is on offer to all nodes of {system}: {listed}. "
        "Give them the same repositories, or upgrade them apart with --limit."
    )


def upgrade_plan(
    seen: dict[str, Any], versions: dict[str, str], reconfiguring: list[str], repartitions: bool, moves_from: str = ""
) -> dict[str, Any]:
    """Return a node's `target` version, whether it is a `new_version`, the `reasons` to drain it, and a `message`.

    `reconfiguring` names hosts of the run that have module parameters, a layout or a move to apply, or may have.
    `moves_from` is the allocator that the node has to leave.
    """
    keeps = seen["resumes"] or bool(reconfiguring and seen["keeps"])
    target = seen["keeps"] if keeps else versions[seen["system"]]
    if not keeps and target not in seen["accepts"]:
        target = seen["version"]
    reasons, installed = list(seen["reasons"]), seen["installed"] or seen["version"]
    if repartitions:
        reasons.insert(0, "the GPUs are repartitioned")
    if moves_from:
        reasons.insert(0, MOVES[moves_from])
    new_version = target not in ("", installed)
    if new_version:
        reasons.insert(0, f"driver {installed} changes to {target}")
    message = f"Pending: {'; '.join(reasons)}." if reasons else "Nothing is pending."
    if keeps and seen["accepts"] and seen["accepts"][0] != target and not moves_from:
        message += (
            f" Driver {seen['accepts'][0]} is on offer. It is not taken, since {reconfiguring[0]} has module "
            "parameters, a layout or a move to apply, or could not be checked for them. Set nvidia_driver_version to "
            "take it in this run, or run again when that host is done or left out with --limit."
        )
    return {"target": target, "new_version": new_version, "reasons": reasons, "message": message}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_fleet_versions": fleet_versions, "_upgrade_plan": upgrade_plan}
