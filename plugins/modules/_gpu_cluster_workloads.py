#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_cluster_workloads
short_description: (Private) Label a cluster's nodes for containers or virtual machines
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Sets C(nvidia.com/gpu.workload.config) on each host's node. A node for virtual machines loses the GPU labels that
    M(gpunode.provision._gpu_cluster) gave it.
  - Refuses if the cluster's KubeVirt would delete the hosts' mdevs.
  - Runs on a host that has kubectl, once for all nodes.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._cluster
  - gpunode.provision._cluster.consumers
options:
  allow_disruption:
    description: Whether to set a label on which the GPU Operator would replace a node's driver, vGPUs or bindings.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.consumers import workloads

ARGUMENTS: dict[str, Any] = {
    **cluster.CONNECTION,
    **cluster.CONSUMERS,
    "allow_disruption": {"type": "bool", "default": False},
}


def main() -> None:
    _module.run(ARGUMENTS, workloads.run)


if __name__ == "__main__":
    main()
