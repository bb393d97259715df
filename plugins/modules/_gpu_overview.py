#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_overview
short_description: (Private) Describe a node for the summary of a run
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Returns the node's GPUs, partitions, driver, toolkit and runtimes as C(node). It does not start NVML.
extends_documentation_fragment:
  - gpunode.provision._core
"""

EXAMPLES = r"""
# Only the roles and playbooks of this collection call it.
"""

from ..module_utils import _module


def main() -> None:
    _module.run({}, _module.delivered("overview"))


if __name__ == "__main__":
    main()
