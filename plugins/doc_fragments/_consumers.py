"""Documentation of the modules that serve the consumers of GPUs. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  nodes:
    description: The inventory's GPU hosts.
    type: list
    elements: dict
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
      gpus:
        description: The C(node) that M(gpunode.provision._gpu_consumers_info) returned for it.
        type: dict
        required: true
      name:
        description: Its name in the cluster. By default it is found by boot id, else by host name.
        type: str
      workload:
        description: What it is for. V(auto) is what it has.
        type: str
        choices: [auto, container, vm-vgpu, vm-passthrough]
        default: auto
      slurm_name:
        description: Its name in Slurm. Unset keeps what the folder was last given, and empty means its short host name.
        type: str
  device_plugin:
    description: >-
      Who offers mdevs and whole GPUs to KubeVirt, the GPU Operator's sandbox device plugin or KubeVirt itself.
      V(auto) is KubeVirt in a cluster that is seen to have no GPU Operator, and otherwise the Operator.
      Unset keeps what an output folder was last given, and is otherwise V(auto).
    type: str
    choices: [auto, operator, kubevirt]
"""

    FILES = r"""
options:
  output_dir:
    description: The folder for the files, on the host that runs the module.
    type: path
    required: true
  resource_names:
    description:
      - KubeVirt resource names, by PCI device id or vGPU type, in place of those that are worked out.
      - Where this is unset, M(gpunode.provision._gpu_consumers) keeps those that the folder was last given.
    type: dict
"""
