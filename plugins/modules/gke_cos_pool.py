#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gke_cos_pool
short_description: Make the GPUs of a GKE pool on Container-Optimized OS usable by another device plugin
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Checks the pool, then applies a DaemonSet with Google's driver installer and one that runs C(gpu-node) on each node
    at each boot, with the RuntimeClass C(nvidia-cdi) and a ResourceQuota. It waits until every node is Ready.
  - Works out Helm values for HAMi or NVIDIA's device plugin, and can install the chart.
  - Needs only kubectl, and helm for an install. It has not been run on GKE itself.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._cluster
  - gpunode.provision._cluster.helm
  - gpunode.provision._cluster.strategy
options:
  pool:
    description: The node pool's name.
    type: str
    required: true
  state:
    description: V(absent) removes the pool's objects, and with the last pool those that all share.
    type: str
    choices: [present, absent]
    default: present
  plugin:
    description:
      - Whose chart the values are for. Unset keeps the pool's choice, which at first is V(auto).
      - V(auto) is V(nvidia) for a partitioned pool, since HAMi cannot hand out its instances. Other pools get V(hami),
        unless the cluster has no HAMi and either a partitioned pool or our release of NVIDIA's plugin.
    type: str
    choices: [auto, hami, nvidia]
  driver:
    description:
      - Whether to run Google's installer. V(auto) does unless another DaemonSet, such as GKE's, runs it there.
      - Unset keeps the pool's choice, which at first is V(auto).
    type: str
    choices: [auto, installer, external]
  driver_version:
    description:
      - For the installer; V(default), V(latest), a branch or a version. A node changes at its next boot.
      - Unset keeps the pool's version, and an empty string removes it.
    type: str
  images:
    description:
      - Images in place of C(python), C(toolkit), C(installer), C(partitioner) or C(pause).
      - Unset keeps those of the pool.
    type: dict
  allow_reboot:
    description: Whether Google's partitioner may run on a partitioned pool. It reboots a node to turn MIG on.
    type: bool
    default: false
  allow_empty:
    description: Whether to go on, unchecked, when the pool has no node.
    type: bool
    default: false
  allow_disruption:
    description: Whether a restart of containerd may stop pods, and a change of MPS or a removal may take their GPUs.
    type: bool
    default: false
  return_files:
    description: Whether to return RV(files), which hold the whole program.
    type: bool
    default: false
  timeout:
    description: Seconds to wait for one more node to become Ready.
    type: int
    default: 900
"""

EXAMPLES = r"""
- name: Set up a pool for HAMi
  gpunode.provision.gke_cos_pool:
    pool: gpu-pool
    install: true
  delegate_to: localhost
"""

RETURN = r"""
gcloud:
  description: The command that makes a correct pool.
  returned: when present
  type: str
nodes:
  description: The pool's nodes.
  returned: when present
  type: list
  elements: str
plugin:
  description: Whose chart the values are for.
  returned: when present
  type: str
driver:
  description: V(installer), V(external), or the DaemonSets that were found to install the driver.
  returned: when present
  type: str
strategy:
  description: The device list strategy.
  returned: when present
  type: str
runtime_class:
  description: The class that GPU pods must have; null if they need none. HAMi's webhook sets it.
  returned: when present
  type: str
has_plugin:
  description: Whether a device plugin runs on the pool, or was installed.
  returned: when present
  type: bool
plugin_changed:
  description: Whether the release was installed, or changed in a way that bears on how a pod gets its GPU.
  returned: when present
  type: bool
strict_allocation:
  description: Whether the pool's nodes are strict.
  returned: when present
  type: bool
namespace:
  description: The namespace of the pool's objects.
  returned: when present
  type: str
python_image:
  description: The image that runs C(gpu-node), which will do for test pods too.
  returned: when present
  type: str
first_device:
  description: The CDI name of a device that each node has.
  returned: when present
  type: str
helm_values:
  description: The chart's values.
  returned: when present
  type: dict
files:
  description: The text of the manifests and of the values, by relative path.
  returned: with O(return_files)
  type: dict
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.gke import provision

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    **cluster.HELM,
    **cluster.STRATEGY,
    "pool": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "plugin": {"type": "str", "choices": ["auto", *provision.PLUGINS]},
    "driver": {"type": "str", "choices": ["auto", "installer", "external"]},
    "driver_version": {"type": "str"},
    "images": {"type": "dict"},
    "allow_reboot": {"type": "bool", "default": False},
    "allow_empty": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
    "return_files": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 900},
}


def main() -> None:
    _module.run(ARGUMENTS, provision.run)


if __name__ == "__main__":
    main()
