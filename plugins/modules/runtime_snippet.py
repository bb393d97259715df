#!/usr/bin/python
# Copyright (c) The gpunode.provision maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: runtime_snippet
short_description: Say how to get the NVIDIA handlers through the program that owns a runtime's config
description:
  - k0s, MicroK8s, EKS, Kubespray and OpenShift overwrite edits to their runtime's config. This module recognises them,
    and returns what to hand to them and where it goes. It changes nothing.
  - The snippet follows the node's containerd release and its default handler. OpenShift's needs no node, so it can be
    made on the controller.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._runtimes.containerd
options:
  owner:
    description:
      - The program to write for.
      - V(auto) looks at the node, and only warns where no snippet can be made.
    type: str
    choices: [auto, k0s, microk8s, eks, kubespray, openshift]
    default: auto
  machine_config_pool:
    description: For OpenShift, the role of the pool that has the GPU nodes.
    type: str
    default: worker
  strict_allocation:
    description:
      - For OpenShift, whether the handlers ignore C(NVIDIA_VISIBLE_DEVICES) in containers that lack C(CAP_SYS_ADMIN).
        By default they do.
    type: bool
    version_added: 0.4.0
  config_path:
    description: For EKS and Kubespray, containerd's root config file. By default, the one that the daemon uses.
    type: path
  executable:
    description: For EKS and Kubespray, the containerd binary. By default, that of the daemon.
    type: path
"""

EXAMPLES = r"""
- name: Find out what this node's owner needs
  gpunode.provision.runtime_snippet:
  register: snippet

- name: Render a MachineConfig without a node
  gpunode.provision.runtime_snippet:
    owner: openshift
    machine_config_pool: gpu
  delegate_to: localhost
  register: machine_config
"""

RETURN = r"""
owner:
  description: The program that owns the config. Null if there is none.
  returned: success
  type: str
  sample: k0s
content:
  description: The snippet, with the instructions as a comment. Empty if there is nothing to hand over.
  returned: success
  type: str
filename:
  description: A name under which to save it.
  returned: success
  type: str
  sample: gpu-node-kubespray.yml
instructions:
  description: Where it goes, and what to do then.
  returned: success
  type: str
variables:
  description: For Kubespray, the inventory variables that RV(content) holds. Empty otherwise.
  returned: success
  type: dict
configured:
  description: Whether the running containerd has the handlers as asked. Always false for OpenShift.
  returned: success
  type: bool
handlers:
  description: The names of the running containerd's handlers.
  returned: success
  type: list
  elements: str
  sample: [nvidia, nvidia-cdi, runc]
"""

from ..module_utils import _module
from ..module_utils._arguments import runtimes as runtimes_arguments
from ..module_utils._node.runtimes import owner
from ..module_utils._node.runtimes.snippets import render


def main() -> None:
    _module.run(
        {
            **runtimes_arguments.CONTAINERD,
            "owner": {"type": "str", "choices": ["auto", *owner.LABELS], "default": "auto"},
            "machine_config_pool": {"type": "str", "default": "worker"},
            "strict_allocation": {"type": "bool"},
            "config_path": {"type": "path"},
            "executable": {"type": "path"},
        },
        render.run,
    )


if __name__ == "__main__":
    main()
