#!/usr/bin/python
# Copyright (c) The gpunode.provision maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k3s_runtime
short_description: Give the containerd of K3s or RKE2 NVIDIA runtime handlers and CDI settings
description:
  - Works on servers and agents. Both programs write their containerd config anew at each start, so it is never edited.
  - Relies on their own search for NVIDIA's runtimes where that is enough. Otherwise it writes a drop-in, or extends the
    config template and keeps what that holds.
  - Restarts the service only if its containerd lacks something. If it does not come back with the handlers, the
    previous files are restored, even when the connection or the power is lost.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._runtimes.containerd
options:
  restart:
    description:
      - Whether to restart a running service when needed. A stopped one always stays stopped.
      - With V(false) the files are written, and RV(restart_required) says what is left to do.
    type: bool
    default: true
  state:
    description:
      - V(absent) takes out what this module wrote. Handlers that the service finds by itself stay as long as their
        binaries do.
    type: str
    choices: [present, absent]
    default: present
  copy_cri_table:
    description:
      - Whether a drop-in may repeat the whole CRI table on containerd 1, which is the only way there to turn CDI on or
        to change a handler that the service writes.
      - Later changes to the service's own CRI settings, such as registry passwords, then take effect only after
        another run.
      - Unset keeps a copy that is there, and makes none otherwise.
    type: bool
  allow_disruption:
    description: Whether to restart a server, or a service whose restart stops containers.
    type: bool
    default: false
  required:
    description:
      - Whether a node with neither K3s nor RKE2 is an error.
      - With V(false), a refusal is only a warning if O(state=absent), or if the service runs no containerd for pods.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Add the nvidia and nvidia-cdi handlers, on a server too
  gpunode.provision.k3s_runtime:
    allow_disruption: true

- name: Undo it
  gpunode.provision.k3s_runtime:
    state: absent
"""

RETURN = r"""
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
  sample: [restart k3s-agent.service]
configured:
  description: Whether the next start gives the handlers, or in check mode would.
  returned: success
  type: bool
reason:
  description: Why the node was left alone. Empty otherwise.
  returned: success
  type: str
restart_required:
  description: Whether the service still needs a restart, because of O(restart=false) or check mode.
  returned: success
  type: bool
restarted:
  description: Whether the service was restarted. Never true in check mode.
  returned: success
  type: bool
distribution:
  description: V(K3s) or V(RKE2). Null if the node has neither.
  returned: success
  type: str
unit:
  description: The service's systemd unit.
  returned: success
  type: str
  sample: rke2-agent.service
version:
  description: The version of its containerd. Null if it has none.
  returned: success
  type: str
  sample: 2.1.4
config_path:
  description: The generated config.
  returned: success
  type: str
  sample: /var/lib/rancher/k3s/agent/etc/containerd/config.toml
handlers:
  description: The names of all handlers after the next start.
  returned: success
  type: list
  elements: str
  sample: [nvidia, nvidia-cdi, runc]
method:
  description: How the handlers get into the config.
  returned: success
  type: str
  choices: [detection, drop-in, template, none]
"""

from ..module_utils import _module
from ..module_utils._arguments import runtimes as runtimes_arguments
from ..module_utils._node.runtimes import configure
from ..module_utils._node.runtimes.k3s.runtime import on_node


def main() -> None:
    _module.run(
        {
            **runtimes_arguments.CONTAINERD,
            "restart": {"type": "bool", "default": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "copy_cri_table": {"type": "bool"},
            "allow_disruption": {"type": "bool", "default": False},
            "required": {"type": "bool", "default": True},
        },
        lambda params, check: configure.run(on_node(), params, check),
    )


if __name__ == "__main__":
    main()
