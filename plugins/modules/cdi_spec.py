#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cdi_spec
short_description: Keep a CDI spec true to the node's GPUs
version_added: 0.1.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Generates a spec for the GPUs and MIG devices, and writes it if it differs.
  - A spec that lacks the UVM nodes or names a missing file is never installed, and the old one stays.
  - Somebody else's file or link at the spec's path is set aside, and is never overwritten or removed.
  - It loads no module and installs no boot unit. The C(nvidia_cdi) role does both.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._node.cdi
options:
  kind:
    description: The spec's kind, as C(vendor/class).
    type: str
    default: nvidia.com/gpu
  mode:
    description:
      - V(devices) offers each GPU and MIG device. V(management) offers only C(all), with every control node.
      - By default V(management) for the kind C(management.nvidia.com/gpu), else V(devices).
    type: str
    choices: [devices, management]
  state:
    description: V(absent) removes the spec and puts back those that were set aside for it.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Keep /var/run/cdi/nvidia.yaml in step with the GPUs
  gpunode.provision.cdi_spec:

- name: Write a spec with no hooks for a driver container
  gpunode.provision.cdi_spec:
    generator: native
    driver_root: /run/nvidia/driver
"""

RETURN = r"""
path:
  description: The spec file.
  returned: success
  type: str
generator:
  description: The generator that was used.
  returned: when O(state=present)
  type: str
devices:
  description: The qualified names that the spec offers.
  returned: success
  type: list
  elements: str
  sample: [nvidia.com/gpu=0, nvidia.com/gpu=all]
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._arguments import node as node_arguments
from ..module_utils._node.cdi import install
from ..module_utils._node.cdi.settings import Settings
from ..module_utils._node.host.lock import converge

ARGUMENTS = {
    **node_arguments.CDI,
    "kind": {"type": "str", "default": "nvidia.com/gpu"},
    "mode": {"type": "str", "choices": ["devices", "management"]},
    "state": {"type": "str", "default": "present", "choices": ["present", "absent"]},
}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    settings = Settings.of(params)
    present = params["state"] == "present"
    return converge(lambda: (install.plan_present if present else install.plan_absent)(settings), check=check).report()


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
