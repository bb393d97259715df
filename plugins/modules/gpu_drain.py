#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_drain
short_description: Take a Kubernetes node out of service for a driver change or a repair, and give it back
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Takes one node through the states V(drained), V(paused), V(running) and V(returned). Each can be repeated.
  - What undoes them is in the node's annotation C(gpunode.provision/PURPOSE), so any controller can finish the work.
  - Runs on a host that has kubectl.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._cluster
options:
  node:
    description: The GPU host.
    type: dict
    required: true
    suboptions:
      host:
        description: Its name in the inventory.
        type: str
        required: true
      info:
        description: The C(node) that M(gpunode.provision.kubernetes_node_info) returned for it.
        type: dict
        required: true
      name:
        description: Its name in the cluster. By default it is found by boot id, else by host name.
        type: str
  state:
    description:
      - V(drained) cordons the node and evicts its pods, within their disruption budgets. It first refuses what cannot
        work, in check mode too.
      - V(paused) stops the DaemonSet pods on a drained node that use a GPU, by giving them an image name that is not
        valid. They show C(InvalidImageName), and stay stopped across a reboot. NVIDIA's DRA driver is stopped last.
      - V(running) replaces the paused pods, and waits for the node, for those that were ready before, and for the GPU
        resources and the devices in ResourceSlices that the node had. It updates the version labels that the
        C(nvidia_kubernetes) role set.
      - V(held) only replaces the paused pods, for a node that is to stay cordoned.
      - V(returned) replaces pods that are still paused, and uncordons the node unless somebody else had cordoned it.
        It first waits for the claims of those pods to be unprepared.
    type: str
    choices: [drained, paused, running, held, returned]
    required: true
  purpose:
    description: What the drain is for. Each purpose has its own annotation, and ends only its own cordon.
    type: str
    choices: [upgrade, repair]
    default: upgrade
  turn:
    description:
      - A whole number that grows with each run that takes the node over. A run with a lower one is refused, and its
        V(returned) does nothing. Without one, the node's present turn is continued.
    type: str
  timeout:
    description: Seconds to wait. After them V(drained) sets RV(deferred), and the other states fail.
    type: int
    default: 600
  options:
    description: More flags for C(kubectl drain), each as C(--flag) or C(--flag=value).
    type: list
    elements: str
    default: []
  stop_vms:
    description: Whether KubeVirt's virtual machines may be evicted.
    type: bool
    default: false
  pods:
    description:
      - The UIDs of pods that the node saw with a GPU. Those of DaemonSets are paused, as are device plugins, NVIDIA's
        DRA driver, and those that have one of its claims or ask for a GPU resource or an NVIDIA runtime class.
    type: list
    elements: str
    default: []
  same_layout:
    description:
      - Whether V(running) needs as much of each GPU resource and DeviceClass as before. Otherwise any will do, as it
        does on a node that has moved between a device plugin and the DRA driver.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Drain one node
  gpunode.provision.gpu_drain:
    node:
      host: "{{ inventory_hostname }}"
      info: "{{ kubernetes_node_info_result.node }}"
    state: drained
    options: [--delete-emptydir-data]
  delegate_to: localhost
"""

RETURN = r"""
name:
  description: The node's name in the cluster.
  returned: success
  type: str
deferred:
  description: Whether pods were left when the time was up. The node stays cordoned until O(state=returned).
  returned: success
  type: bool
msg:
  description: The outcome, with the pods that are left.
  returned: always
  type: str
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.drain import kubernetes

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    "node": {
        "type": "dict",
        "required": True,
        "options": {key: cluster.NODES["nodes"]["options"][key] for key in ("host", "info", "name")},
    },
    "state": {"type": "str", "choices": ["drained", "paused", "running", "held", "returned"], "required": True},
    "purpose": {"type": "str", "choices": ["upgrade", "repair"], "default": "upgrade"},
    "turn": {"type": "str"},
    "timeout": {"type": "int", "default": 600},
    "options": {"type": "list", "elements": "str", "default": []},
    "stop_vms": {"type": "bool", "default": False},
    "pods": {"type": "list", "elements": "str", "default": []},
    "same_layout": {"type": "bool", "default": True},
}


def main() -> None:
    _module.run(ARGUMENTS, kubernetes.run)


if __name__ == "__main__":
    main()
