#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_move
short_description: (Private) Move nodes between the device plugin and the DRA driver
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - The cluster's side of a move by the C(nvidia_upgrade) role, which drains and verifies around it.
  - Runs on a host that has kubectl. In check mode each phase is V(survey).
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._cluster
  - gpunode.provision._cluster.nodes
options:
  phase:
    description:
      - V(survey) returns as C(moves) what each host that has to move has now, and their C(names) in the cluster.
        It refuses a move that would strand workloads, and changes nothing.
      - V(switch) hands the GPUs of one drained node over, and waits until they are on offer.
    type: str
    choices: [survey, switch]
    default: survey
  allocator:
    description: What is to hand out the GPUs.
    type: str
    choices: [device-plugin, dra]
    required: true
  beside:
    description: The names of other nodes that move in this run, and so have no room for the workloads of these.
    type: list
    elements: str
    default: []
  apply:
    description: Whether the cluster may be changed. If not, V(survey) refuses hosts that have to move.
    type: bool
    default: true
  turn:
    description: The turn of the upgrade that has drained the node.
    type: int
  timeout:
    description: How many seconds V(switch) waits for each of its steps.
    type: int
    default: 600
  allow_disruption:
    description: Whether to move although workloads would no longer be scheduled.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.move import phases, switch

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    **cluster.NODES,
    "phase": {"type": "str", "choices": ["survey", "switch"], "default": "survey"},
    "allocator": {"type": "str", "choices": list(switch.TITLES), "required": True},
    "beside": {"type": "list", "elements": "str", "default": []},
    "apply": {"type": "bool", "default": True},
    "turn": {"type": "int"},
    "timeout": {"type": "int", "default": 600},
    "allow_disruption": {"type": "bool", "default": False},
}


def main() -> None:
    _module.run(ARGUMENTS, phases.run)


if __name__ == "__main__":
    main()
