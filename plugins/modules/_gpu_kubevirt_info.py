#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_kubevirt_info
short_description: (Private) Read which mdev types a cluster's KubeVirt leaves alone
author: The gpunode.provision maintainers (@gpunode)
description:
  - KubeVirt deletes mdevs that it did not make, unless its settings say otherwise. This reads those settings.
  - Runs on a host that has kubectl, and changes nothing.
  - It returns C(spared) for M(gpunode.provision.vgpu), unless the cluster's user may not list KubeVirt objects. The
    names have underscores for spaces, and V(*) stands for all types, as in a cluster without KubeVirt.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._cluster
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from ..module_utils import _module
from ..module_utils._cluster import arguments as cluster
from ..module_utils._cluster.consumers import workloads


def main() -> None:
    _module.run(cluster.CONNECTION, workloads.kubevirt_info)


if __name__ == "__main__":
    main()
