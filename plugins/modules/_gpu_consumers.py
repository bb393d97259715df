#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_consumers
short_description: (Private) Write what KubeVirt, libvirt, Slurm and the GPU Operator need
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Writes libvirt hostdev XML and a Slurm C(gres.conf) for each host, and for all of them patches for KubeVirt and
    OpenShift Virtualization, GPU Operator values and node labels. Run it on the controller, once for all hosts.
  - It refuses MIG or mixed models on a host whose Slurm does not confine a job to its devices.
  - Hosts that an earlier run wrote into the folder still count. Its own files that are out of date are removed.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._cluster.consumers
  - gpunode.provision._cluster.consumer_files
options:
  cluster:
    description: >-
      The C(cluster) that M(gpunode.provision._gpu_cluster_workloads) returned. With it the patches keep the cluster's
      feature gates and host devices.
    type: dict
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.consumers import render

ARGUMENTS: dict[str, Any] = {**cluster.CONSUMERS, **cluster.CONSUMER_FILES, "cluster": {"type": "dict"}}


def main() -> None:
    _module.run(ARGUMENTS, render.run)


if __name__ == "__main__":
    main()
