#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_dra_link
short_description: (Private) Let NVIDIA's DRA driver find the node's NVML
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Keeps the relative link C(/usr/lib64/libnvidia-ml.so.1) on a node where that driver would not find the library
    without it, as on Debian. It never replaces somebody else's file.
extends_documentation_fragment:
  - gpunode.provision._core
options:
  driver_root:
    description: The root of the GPU driver's files.
    type: path
    required: true
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from ..module_utils import _module
from ..module_utils._node.gpu import dra_link


def main() -> None:
    _module.run({"driver_root": {"type": "path", "required": True}}, dra_link.run)


if __name__ == "__main__":
    main()
