#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _strict_allocation
short_description: (Private) Turn on the strict allocation that gpu_toolkit left pending
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - The playbook C(site) calls it once the device plugin and Docker no longer rely on the variable
    C(NVIDIA_VISIBLE_DEVICES).
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  allow_disruption:
    description: Whether pods that got their GPU by that variable may lose it when a container restarts.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._node.host.lock import converge
from ..module_utils._node.toolkit import strictness

ARGUMENTS = {"allow_disruption": {"type": "bool", "default": False}}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return converge(lambda: strictness.plan_pending(params["allow_disruption"]), check=check).report()


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
