"""Sum up what an upgrade is going to do on one node. Private to this collection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

DOCUMENTATION = r"""
name: _pending
short_description: Sum up what an upgrade is going to do on one node
description: Private to this collection.
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
positional: agreed, reconfiguring, repartitions
options:
  _input:
    description: What M(gpunode.provision._gpu_upgrade) saw on the node.
    type: dict
    required: true
  agreed:
    description: The version of each system.
    type: dict
    required: true
  reconfiguring:
    description: Hosts of the run that have module parameters or a layout to apply, or may have.
    type: list
    elements: str
    required: true
  repartitions:
    description: Whether the node's GPUs are divided anew.
    type: bool
    required: true
"""

EXAMPLES = r"""
- name: Say what is pending
  ansible.builtin.debug:
    msg: "{{ (look_result | gpunode.provision._pending(versions, [], false)).message }}"
"""

RETURN = r"""
_value:
  description: The C(target) version, the C(reasons) to drain the node, and a C(message) for the user.
  type: dict
"""


def pending(
    seen: dict[str, Any], agreed: dict[str, str], reconfiguring: list[str], repartitions: bool
) -> dict[str, Any]:
    keeps = seen["resumes"] or bool(reconfiguring and seen["keeps"])
    target = seen["keeps"] if keeps else agreed[seen["system"]]
    if not keeps and target not in seen["accepts"]:
        target = seen["version"]
    reasons, installed = list(seen["reasons"]), seen["installed"] or seen["version"]
    if repartitions:
        reasons.insert(0, "the GPUs are divided anew")
    if target not in ("", installed):
        reasons.insert(0, f"driver {installed} changes to {target}")
    message = f"Pending: {'; '.join(reasons)}." if reasons else "Nothing is pending."
    if keeps and seen["accepts"] and seen["accepts"][0] != target:
        message += (
            f" Driver {seen['accepts'][0]} is on offer. It is not taken, since {reconfiguring[0]} has module "
            "parameters or a layout to apply, or could not be checked for them. Set nvidia_driver_package_version to "
            "take it in this run, or run again when that host is done or left out with --limit."
        )
    return {"target": target, "reasons": reasons, "message": message}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_pending": pending}
