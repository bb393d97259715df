#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _runtime_settings
short_description: (Private) Keep the settings of the nvidia_runtime role for later runs
version_added: 0.4.0
description:
  - Records the settings that no runtime's config can tell. One that is left out keeps its earlier value, and an empty
    one goes back to its default.
author: The gpunode.provision maintainers (@gpunode)
  - It returns the C(settings) in force, without those that each runtime keeps as it has them.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  manage:
    description: The runtimes to set up and verify. At first, all that are found.
    type: list
    elements: str
    choices: [containerd, crio, docker, k3s, podman, rke2, none]
  config_path:
    description: The root config of containerd. At first, the one that the daemon uses.
    type: path
  executable:
    description: The program of containerd. At first, the one that runs.
    type: path
  enable_cdi:
    description: Whether containerd and Docker themselves inject CDI devices.
    type: bool
  spec_dirs:
    description: The CDI spec folders. By default those that M(gpunode.provision._gpu_node) was given.
    type: list
    elements: path
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._node.host.lock import converge
from ..module_utils._node.runtimes import registry, settings

ARGUMENTS = {
    "manage": {
        "type": "list",
        "elements": "str",
        "choices": [*sorted(registry.BY_NAME), "none"],
    },
    "config_path": {"type": "path"},
    "executable": {"type": "path"},
    "enable_cdi": {"type": "bool"},
    "spec_dirs": {"type": "list", "elements": "path"},
}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return converge(lambda: settings.plan(params), check=check).report()


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
