#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_plan
short_description: (Private) Plan every step of the playbook site on a node
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Does what the module of each step does in check mode, in one call, and changes nothing.
  - Its action plugin leaves out the steps that the run's tags do not select, and checks the variables of their roles.
  - It returns the result of each step that applies to the node as C(steps), and a short description as C(node).
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  steps:
    description: The arguments of each step, by its name. The action plugin takes a dictionary, and sends it as JSON.
    type: str
    required: true
  can_ask_kubevirt:
    description: Whether the caller will ask the cluster about KubeVirt and call again, if vGPUs are to change.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles and playbooks of this collection call it.
"""

from ..module_utils import _module

ARGUMENTS = {
    "steps": {"type": "str", "required": True, "no_log": True},
    "can_ask_kubevirt": {"type": "bool", "default": False},
}


def main() -> None:
    module = _module.start(ARGUMENTS)
    _module.finish(module, _module.delivered("plan", module.validate_part))


if __name__ == "__main__":
    main()
