#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_cluster
short_description: (Private) Give a cluster its RuntimeClasses, node labels and device plugin
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Makes the RuntimeClasses C(nvidia) and C(nvidia-cdi), labels and taints the nodes, and works out Helm values that
    agree with them. It can install the chart.
  - Runs on a host that has kubectl and helm, once for all nodes. What cannot work is refused before any change.
  - It removes no label or taint but those that it set, and deletes no object but the pod of the device plugin or DRA
    driver on a node whose MIG layout has changed.
  - In its result, C(runtime_class) is null if GPU pods need none, and C(plugin_changed) tells of a change that bears on
    how a pod gets its GPU. C(unready) is what the hosts still lack, which is an error outside check mode.
    C(dra_nodes) are the run's nodes that are for DRA, and C(strategy) is null if that is all of them.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._cluster
  - gpunode.provision._cluster.nodes
  - gpunode.provision._cluster.helm
  - gpunode.provision._cluster.strategy
options:
  state:
    description:
      - V(absent) takes our labels and taints off the nodes. With the last node go the release, its namespace and the
        RuntimeClasses, each only if it is ours. Only C(changes) is returned then.
    type: str
    choices: [present, absent]
    default: present
  apply:
    description: Whether to contact the cluster. With V(false) the module only returns C(files).
    type: bool
    default: true
  plugin:
    description:
      - Whose chart the values are for. V(operator) is a GPU Operator that leaves driver and toolkit alone.
      - V(dra) is NVIDIA's DRA driver. A node that offers its GPUs the other way is refused without O(moving).
      - Unset keeps what each node has, which at first is V(nvidia).
    type: str
    choices: [nvidia, hami, operator, dra]
  moving:
    description:
      - Whether to prepare a move of the nodes to O(plugin), which must be V(dra) or V(nvidia). Afterwards the label
        C(gpunode.provision/allocator) alone decides which of the two runs on a node. That label is not changed.
    type: bool
    default: false
  discover_labels:
    description:
      - Whether to set the labels of NVIDIA's feature discovery. Those that it sets itself are left to it.
      - Unset keeps each node's choice, which at first is V(true).
    type: bool
  vm_nodes:
    description:
      - Whether some nodes give their GPUs to virtual machines, so that the values must keep the plugin off them.
        Nodes that M(gpunode.provision._gpu_cluster_workloads) has labelled so count without this.
    type: bool
    default: false
  allow_disruption:
    description: Whether a C(NoExecute) taint may evict pods, and a change of the plugin may disturb their GPUs.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.device_plugin import charts
from ..module_utils._cluster.dra import provision
from ..module_utils._cluster.nodes import allocator

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    **cluster.NODES,
    **cluster.HELM,
    **cluster.STRATEGY,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "apply": {"type": "bool", "default": True},
    "plugin": {"type": "str", "choices": [*charts.CHARTS, allocator.DRA]},
    "moving": {"type": "bool", "default": False},
    "discover_labels": {"type": "bool"},
    "vm_nodes": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}


def main() -> None:
    _module.run(ARGUMENTS, provision.run)


if __name__ == "__main__":
    main()
