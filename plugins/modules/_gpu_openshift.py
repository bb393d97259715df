#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_openshift
short_description: (Private) Write a vGPU or MIG layout as settings of OpenShift's GPU Operator
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Writes the Operator's ConfigMap, patches for the ClusterPolicy and the HyperConverged resource, node labels and a
    MachineConfig for the IOMMU, into the folder C(openshift) under O(output_dir).
  - Run it on the controller. It reaches no node and no cluster.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._cluster.consumer_files
options:
  workload:
    description: What the nodes are for. V(auto) is V(vm-vgpu) with a vGPU layout, else V(container).
    type: str
    choices: [auto, container, vm-vgpu, vm-passthrough]
    default: auto
  vgpu_layout:
    description: The vGPU layout. It may name GPUs by index and by model, not by PCI address or UUID.
    type: raw
  vgpu_config:
    description: In place of that layout, the text of a vgpu-device-manager file.
    type: str
  vgpu_config_name:
    description: The config to take from it. By default the only one, or C(default).
    type: str
  mig_layout:
    description: The MIG layout. It may name GPUs by index and by model, not by PCI address or UUID.
    type: raw
  mig_config:
    description: In place of that layout, the text of a mig-parted file.
    type: str
  mig_config_name:
    description: The config to take from it. By default the only one, or C(default).
    type: str
  vfio_gpus:
    description: The GPUs to pass through. The Operator takes all of a node's, so any other choice is refused.
    type: raw
  nodes:
    description: The names of the nodes to label.
    type: list
    elements: str
    default: []
  pool:
    description: The role of their MachineConfigPool.
    type: str
    default: worker
  namespace:
    description: The GPU Operator's namespace.
    type: str
    default: nvidia-gpu-operator
  vgpu_manager_image:
    description: Your image of the vGPU manager, without the suffix for the system that the Operator adds to its tag.
    type: str
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.consumers import openshift

ARGUMENTS: dict[str, Any] = {
    **cluster.CONSUMER_FILES,
    "workload": {"type": "str", "choices": cluster.WORKLOADS, "default": "auto"},
    "vgpu_layout": {"type": "raw"},
    "vgpu_config": {"type": "str"},
    "vgpu_config_name": {"type": "str"},
    "mig_layout": {"type": "raw"},
    "mig_config": {"type": "str"},
    "mig_config_name": {"type": "str"},
    "vfio_gpus": {"type": "raw"},
    "nodes": {"type": "list", "elements": "str", "default": []},
    "pool": {"type": "str", "default": "worker"},
    "namespace": {"type": "str", "default": "nvidia-gpu-operator"},
    "vgpu_manager_image": {"type": "str"},
}


def main() -> None:
    _module.run(ARGUMENTS, openshift.run)


if __name__ == "__main__":
    main()
