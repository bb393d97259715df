#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: kubernetes_node_info
short_description: Tell what a cluster has to know about a GPU node
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Reads the node's names, its GPUs, and the settings of the runtime behind its kubelet. It changes nothing.
  - M(gpunode.provision.gpu_cluster_verify) and M(gpunode.provision.gpu_drain) take the result.
extends_documentation_fragment:
  - gpunode.provision._core
options:
  timeout:
    description: Seconds that NVML may take.
    type: float
    default: 30
"""

EXAMPLES = r"""
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: described
"""

RETURN = r"""
node:
  description: The description, to be passed on as it is.
  returned: success
  type: dict
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._node.info import kubernetes

ARGUMENTS = {"timeout": {"type": "float", "default": 30}}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return {"changed": False, "node": kubernetes.describe(params["timeout"])}


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
