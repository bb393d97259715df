#!/usr/bin/python
# Copyright (c) The gpunode.provision maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_runtime
short_description: Give containerd NVIDIA runtime handlers and CDI settings
description:
  - Adds CRI runtime handlers that copy the default handler, so its cgroup driver and other settings carry over.
  - Writes a drop-in on containerd 2, and edits in place on containerd 1. Comments and other settings are kept, and the
    node's own containerd binary has to show that nothing else moved.
  - Restarts containerd when its files change or the running daemon lags behind them. If it does not come back with the
    handlers, the previous config is restored, even when the connection or the power is lost.
  - A config that this containerd does not honour, or that K3s or RKE2 regenerates, is refused and left untouched.
    M(gpunode.provision.k3s_runtime) is for those two.
  - On EKS, where nodeadm writes the config anew at each boot, it also installs C(gpu-node) and has containerd's unit
    add the handlers again before each start.
  - The diff shows only the settings that this module manages, so it never holds a registry password.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._runtimes.containerd
options:
  config_path:
    description:
      - The root config file. By default, the one that the running daemon uses, else the one that its unit would use.
      - If the node's containerd reads another file, it is not restarted.
    type: path
  executable:
    description: The containerd binary. By default, that of the running daemon, else that of its unit.
    type: path
  restart:
    description:
      - Whether to restart a running containerd when needed. A stopped one always stays stopped.
      - With V(false) the files are edited and proved, and RV(restart_required) says what is left to do.
    type: bool
    default: true
  state:
    description:
      - V(absent) undoes what this module did. A file that nobody has edited since is restored byte for byte, and in
        any other the later edits are kept.
    type: str
    choices: [present, absent]
    default: present
  enable_cri:
    description: Whether CRI may be taken out of C(disabled_plugins). Without it, such a config is refused.
    type: bool
    default: false
  convert_version_1:
    description:
      - Whether a version 1 config may be converted to version 2 where containerd does not honour it as it is.
        Settings that were ignored then take effect.
    type: bool
    default: false
  allow_disruption:
    description: Whether to restart containerd even if that stops running containers or a control plane.
    type: bool
    default: false
  required:
    description:
      - Whether a node with no containerd of its own is an error. That includes nodes where only K3s, RKE2 or Docker
        starts one.
      - A Docker-only node whose containerd has CRI disabled is never an error.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Add the nvidia and nvidia-cdi handlers
  gpunode.provision.containerd_runtime:

- name: Make nvidia the default, and leave the restart for later
  gpunode.provision.containerd_runtime:
    default_handler: nvidia
    restart: false

- name: Undo it all
  gpunode.provision.containerd_runtime:
    state: absent
"""

RETURN = r"""
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
  sample: [write /etc/containerd/config.toml, restart containerd.service]
configured:
  description: Whether the config has the handlers, or in check mode would have them.
  returned: success
  type: bool
reason:
  description: Why the node was left alone. Empty otherwise.
  returned: success
  type: str
restart_required:
  description: Whether the running daemon still needs a restart, because of O(restart=false) or check mode.
  returned: success
  type: bool
restarted:
  description: Whether containerd was restarted. Never true in check mode.
  returned: success
  type: bool
version:
  description: The version of containerd. Null if the node has none.
  returned: success
  type: str
  sample: 1.7.24
config_path:
  description: The root config file. Null if the node has no containerd.
  returned: success
  type: str
  sample: /etc/containerd/config.toml
handlers:
  description: The names of all handlers that the config has, or in check mode would have.
  returned: success
  type: list
  elements: str
  sample: [nvidia, nvidia-cdi, runc]
runtimes:
  description:
    - The container runtimes that are installed or running on the node.
    - Also the program that writes their config, if it is one that M(gpunode.provision.runtime_snippet) knows.
  returned: success
  type: list
  elements: str
  sample: [containerd, docker]
method:
  description: Where this module's settings are kept. V(none) if it has none there.
  returned: success
  type: str
  choices: [drop-in, in-place, none]
"""

from ..module_utils import _module
from ..module_utils._arguments import runtimes as runtimes_arguments
from ..module_utils._node.runtimes import configure, installed
from ..module_utils._node.runtimes.containerd.runtime import ContainerdRuntime


def main() -> None:
    _module.run(
        {
            "config_path": {"type": "path"},
            "executable": {"type": "path"},
            **runtimes_arguments.CONTAINERD,
            "restart": {"type": "bool", "default": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "enable_cri": {"type": "bool", "default": False},
            "convert_version_1": {"type": "bool", "default": False},
            "allow_disruption": {"type": "bool", "default": False},
            "required": {"type": "bool", "default": True},
        },
        lambda params, check: {**configure.run(ContainerdRuntime(), params, check), "runtimes": installed.names()},
    )


if __name__ == "__main__":
    main()
