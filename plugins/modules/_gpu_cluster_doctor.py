#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_cluster_doctor
short_description: (Private) Compare a cluster's RuntimeClasses, device plugin and DRA driver with its nodes
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Looks for classes whose handler a node lacks, and for a device plugin that is missing, runs without the driver, or
    passes GPUs in a way that a node does not understand. It changes nothing and starts no pod.
  - Where a DRA driver serves a node, it compares the ResourceSlices with the node's GPUs.
  - A cluster that cannot be read does not fail the task. The check is then reported as one that could not run.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._cluster
  - gpunode.provision._cluster.nodes
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.diagnose import examination

ARGUMENTS: dict[str, Any] = {**cluster.CONNECTION, **cluster.NODES}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return {"changed": False, "hosts": examination.run(params)}


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
