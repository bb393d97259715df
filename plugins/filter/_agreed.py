"""Choose one driver version for each system of a fleet. Private to this collection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError

DOCUMENTATION = r"""
name: _agreed
short_description: Choose one driver version for each system of a fleet
description: Private to this collection.
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
options:
  _input:
    description: What M(gpunode.provision._gpu_upgrade) saw, by host.
    type: dict
    required: true
  keeping:
    description: Whether the nodes keep their versions unless they are asked for others.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Show the versions
  ansible.builtin.debug:
    msg: "{{ {inventory_hostname: look_result} | gpunode.provision._agreed }}"
"""

RETURN = r"""
_value:
  description:
    - For each system, the newest version that is offered to all of its nodes that have one to choose.
    - The version of an unfinished upgrade goes before a newer one.
  type: dict
"""


def agreed(seen: dict[str, dict[str, Any]], keeping: bool = False) -> dict[str, str]:
    systems: dict[str, dict[str, list[str]]] = {}
    for host, result in seen.items():
        if not (result["resumes"] or (keeping and result["keeps"])):
            systems.setdefault(result["system"], {})[host] = list(result["offered"])
    begun = {
        each["system"]: [each["keeps"]]
        for each in seen.values()
        if each["resumes"] and each["keeps"] != each["version"]
    }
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


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_agreed": agreed}
