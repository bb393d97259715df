#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_dra_link
short_description: (Private) Let NVIDIA's DRA driver find the node's libraries
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Keeps the relative link C(/usr/lib64/libnvidia-ml.so.1) on a node where that driver would not find the library
    without it, as on Debian. It never replaces somebody else's file.
  - Keeps links beside libcuda to the driver's libraries in other folders, so that pods get those too.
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

from functools import partial
from typing import Any

from ..module_utils import _module
from ..module_utils._core.plan import Plan
from ..module_utils._node.boot import bring_up
from ..module_utils._node.cdi import previous
from ..module_utils._node.gpu import dra_link, roots
from ..module_utils._node.host.lock import converge


def plan(driver_root: str) -> Plan:
    result = dra_link.plan(roots.DriverRoot(driver_root))
    # nvidia-ctk sees the links too, so the next run would otherwise change the spec.
    if result.steps and (settings := previous.recorded()):
        result.add(f"update {settings.target}", partial(bring_up.plan, settings))
    return result


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return converge(partial(plan, params["driver_root"]), check=check).report()


def main() -> None:
    _module.run({"driver_root": {"type": "path", "required": True}}, run)


if __name__ == "__main__":
    main()
