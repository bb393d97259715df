#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_cluster_verify
short_description: Prove that a pod gets a GPU on every GPU node
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Waits for the device plugin, then runs a pod for each GPU resource of each node. The pod must see one device and no
    other, load NVML and initialise CUDA. Under HAMi it asks for 1024 MiB and must see just that.
  - For each NVIDIA runtime class, another pod asks for no GPU and tries to take all, by C(NVIDIA_VISIBLE_DEVICES) and
    by a CDI annotation. It must get none.
  - On a node that a DRA driver serves, it waits for the ResourceSlices to list the node's devices. A pod with a claim
    must then see just the device that it was allocated, and a pod without one must see none.
  - It evicts nobody. A node whose GPUs are all allocated is V(unproved). Finding no node is a failure.
  - In check mode nothing is started, and the task is skipped.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._cluster
  - gpunode.provision._cluster.nodes
options:
  discover:
    description: Whether to add every node that is labelled as a GPU node, or offers a GPU, to O(nodes).
    type: bool
    default: true
  selector:
    description: A label selector that chooses the nodes instead.
    type: str
  namespace:
    description: Where the pods run.
    type: str
    default: default
  image:
    description: An image with Python 3.9 or later and glibc. By default a pinned C(python) image from Docker Hub.
    type: str
  runtime_class:
    description: The pods' class. By default the one that the running plugin's strategy calls for, if any.
    type: str
  strict_allocation:
    description: Whether pods try to cheat. By default they do, except on nodes where strict allocation was declined.
    type: bool
    version_added: 0.4.0
  require_pods:
    description: Whether a node that is V(unproved) fails the task, as it should after a change of the plugin.
    type: bool
    default: false
    version_added: 0.4.0
  handler_device:
    description:
      - Proves the handler C(nvidia-cdi) where there is no device plugin. A pod with C(CAP_SYS_ADMIN) asks for the
        device of this name, such as V(0), so O(namespace) must allow privileged pods.
    type: str
    version_added: 0.4.0
  timeout:
    description: Seconds to wait for the plugin or the DRA driver, and then again for the pods.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Prove every GPU node of the current context
  gpunode.provision.gpu_cluster_verify:
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
nodes:
  description: Every node that was chosen.
  returned: when the checks ran
  type: list
  elements: dict
  sample:
    - name: gpu1
      host: gpu-01
      allocator: device-plugin
      status: proved
      reason: null
      allocatable: {nvidia.com/gpu: 8}
      checks:
        - resource: nvidia.com/gpu
          runtime_class: null
          memory_mib: null
          device: GPU-d00961b3-e435-cc08-73a9-b23bf53ed78a
          status: proved
      cheats:
        - runtime_class: nvidia-cdi
          status: proved
  contains:
    host:
      description: The inventory host from O(nodes) that is this node, or null.
      type: str
      version_added: 0.4.0
    allocator:
      description: What hands out its GPUs. With V(dra), C(allocatable) and C(checks) name DeviceClasses as resources.
      type: str
      choices: [device-plugin, dra, none]
      version_added: 0.4.0
    status:
      description: V(failed) fails the task.
      type: str
      choices: [proved, busy, unproved, failed]
    reason:
      description: Why it is not V(proved).
      type: str
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.verify import verification

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    **cluster.NODES,
    "discover": {"type": "bool", "default": True},
    "selector": {"type": "str"},
    "namespace": {"type": "str", "default": "default"},
    "image": {"type": "str"},
    "runtime_class": {"type": "str"},
    "strict_allocation": {"type": "bool"},
    "require_pods": {"type": "bool", "default": False},
    "handler_device": {"type": "str"},
    "timeout": {"type": "int", "default": 300},
}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    if check:
        return {"changed": False, "skipped": True, "msg": "Not verified: check mode starts no pod."}
    return verification.run(params)


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
