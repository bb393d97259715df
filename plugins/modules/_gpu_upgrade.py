#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_upgrade
short_description: Take one step of a node's driver upgrade
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - The node's side of the C(nvidia_upgrade) role, which drains, reboots and verifies between the phases.
  - Each phase can be repeated. C(/etc/gpu-node/upgrade.json) holds all that it takes to finish or undo the upgrade.
  - In check mode V(prepare) makes its refusals, and every other phase only looks.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._driver
  - gpunode.provision._network
options:
  phase:
    description:
      - V(look) tells what is on offer and what is pending, and changes nothing.
      - V(prepare) downloads the new driver and the way back, and gives this run its RV(turn).
      - V(stop) stops the driver's daemons, and fails with the names of the holders that are left.
      - V(switch) changes the driver, or after V(revert) changes it back.
      - V(start) loads it, and brings back daemons, MIG instances, vGPUs and the CDI spec.
      - V(await) waits for a boot to end, if the node has rebooted.
      - V(commit) accepts the change and starts the virtual machines that were stopped.
      - V(end) removes the record and the downloads. Until then V(prepare) can reopen the upgrade with another goal.
    type: str
    choices: [look, prepare, stop, switch, start, await, revert, commit, end]
    default: look
  target:
    description: The version that V(prepare) gets. By default the installed one, or that of an unfinished upgrade.
    type: str
  turn:
    description: What V(prepare) returned. A later phase is refused once another run has taken the node over.
    type: str
  failure:
    description: Why V(revert) is asked for.
    type: str
  files:
    description: The drivers that come as files.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: Which driver. V(rollback) is the file of the installed one.
        type: str
        choices: [driver, vgpu-manager, vgpu-guest, rollback]
        required: true
      src:
        description: A URL or an absolute path on the node. It is never logged.
        type: str
      checksum:
        description: The file's SHA-256 checksum.
        type: str
      preview:
        description: Internal. What the role read of a file on the controller, which it copies to RV(uploads).
        type: dict
        suboptions:
          name:
            description: Its name.
            type: str
            required: true
          sha256:
            description: Its checksum.
            type: str
            required: true
          head:
            description: Its first bytes, in Base64.
            type: str
            required: true
  force:
    description: Whether to begin even if nothing is pending.
    type: bool
    default: false
  repartitions:
    description: Whether the caller is going to divide the GPUs anew.
    type: bool
    default: false
  has_cluster:
    description: Whether the caller can drain the node in Kubernetes.
    type: bool
    default: false
  own_drain:
    description: Whether the caller drains the node in a way of its own.
    type: bool
    default: false
  own_verification:
    description:
      - Whether the caller has checks of its own to pass before V(commit).
      - An upgrade that began with them is not resumed while this is left out.
    type: bool
  own_return:
    description:
      - Whether the caller returns the node to service in a way of its own.
      - An upgrade that began with one is not resumed while this is left out.
    type: bool
  handlers:
    description: As for M(gpunode.provision.gpu_verify). V(prepare) refuses a node whose runtimes would fail that.
    type: list
    elements: str
    default: [nvidia-cdi, nvidia]
  runtimes:
    description: As for M(gpunode.provision.gpu_verify).
    type: list
    elements: str
    choices: [containerd, crio, docker, k3s, podman, rke2, none]
  require_rollback:
    description: Whether to refuse when the installed driver cannot be kept for a rollback.
    type: bool
    default: true
  stop_vms:
    description: Whether libvirt's virtual machines may be shut down, and started again afterwards.
    type: bool
    default: false
  timeout:
    description: Seconds to wait for them to shut down.
    type: int
    default: 600
  allow_reboot:
    description: Whether the upgrade may end in a reboot. The module reports that need, and does not reboot.
    type: bool
    default: false
  allow_disruption:
    description: Whether a node that is not drained may go on.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Ask which versions of branch 580 the node could have
  gpunode.provision._gpu_upgrade:
    branch: "580"
  register: upgrade_result
"""

RETURN = r"""
version:
  description: The driver that the node has, or had when an unfinished upgrade began.
  returned: for O(phase=look)
  type: str
offered:
  description: The versions that meet the options, newest first.
  returned: for O(phase=look)
  type: list
  elements: str
accepts:
  description: Those of them that the node would change to. It goes down only when asked to.
  returned: for O(phase=look)
  type: list
  elements: str
keeps:
  description: The version with which the node meets the options with no further change, or an empty string.
  returned: for O(phase=look)
  type: str
resumes:
  description: Whether the node goes on to RV(keeps), where an earlier run sent it.
  returned: for O(phase=look)
  type: bool
reconfigures:
  description: Whether the node has module parameters or a recorded layout to apply, or was cut off while it did.
  returned: for O(phase=look)
  type: bool
shows_layout:
  description: Whether the GPUs can be asked how they are divided.
  returned: for O(phase=look)
  type: bool
system:
  description: What the nodes that should get one version have in common.
  returned: for O(phase=look)
  type: str
reasons:
  description: What is pending, other than another version.
  returned: for O(phase=look)
  type: list
  elements: str
uploads:
  description: Internal. Where the role has to copy each file.
  returned: for O(phase=look)
  type: dict
skewed:
  description: Whether the loaded module is not the one that a load would give.
  returned: for O(phase=look)
  type: bool
hostname:
  description: The node's own name.
  returned: for O(phase=look)
  type: str
workload:
  description: The node's workload.
  returned: for O(phase=look)
  type: str
control_plane:
  description: Whether a Kubernetes control plane or etcd runs on the node.
  returned: for O(phase=look)
  type: bool
drains:
  description: Which of V(kubernetes), V(slurm) and V(tasks) apply to the node.
  returned: for O(phase=look) and O(phase=prepare)
  type: list
  elements: str
stage:
  description: V(prepared), V(stopped), V(switched) or V(closing), or null if no upgrade has begun.
  returned: success
  type: str
turn:
  description: That of the run in charge, or null.
  returned: success
  type: str
failure:
  description: Why the node is going back, or null.
  returned: success
  type: str
repartitions:
  description: Whether this run or an earlier one of the same upgrade divides the GPUs anew.
  returned: success
  type: bool
installed:
  description: The version of the driver's libraries now.
  returned: success
  type: str
boot_id:
  description: The kernel's ID of the present boot.
  returned: success
  type: str
unstarted:
  description: Why each virtual machine that was stopped for the upgrade did not start again.
  returned: for O(phase=commit)
  type: list
  elements: str
pods:
  description: The UIDs of the pods that have a GPU.
  returned: success
  type: list
  elements: str
has_machines:
  description: Whether virtual machines run on the node.
  returned: success
  type: bool
reboot_required:
  description: Whether the node must reboot before V(start).
  returned: for O(phase=switch)
  type: bool
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._arguments import driver as driver_arguments
from ..module_utils._arguments import software as software_arguments
from ..module_utils._node.upgrade import phases
from ..module_utils._node.verify import strategies

FILE: dict[str, Any] = {
    "name": {"type": "str", "choices": ["driver", "vgpu-manager", "vgpu-guest", "rollback"], "required": True},
    **{key: software_arguments.ARGUMENTS[key] for key in ("src", "checksum", "preview")},
}
CONSENTS = ("force", "repartitions", "has_cluster", "own_drain", "stop_vms", "allow_reboot", "allow_disruption")
ARGUMENTS: dict[str, Any] = {
    **driver_arguments.ARGUMENTS,
    **{name: {"type": "bool", "default": False} for name in CONSENTS},
    **{name: {"type": "str"} for name in ("target", "turn", "failure")},
    "phase": {"type": "str", "choices": ["look", "prepare", *phases.STEPS], "default": "look"},
    "files": {"type": "list", "elements": "dict", "default": [], "options": FILE},
    "own_verification": {"type": "bool"},
    "own_return": {"type": "bool"},
    "handlers": {"type": "list", "elements": "str", "default": ["nvidia-cdi", "nvidia"]},
    "runtimes": {"type": "list", "elements": "str", "choices": [*strategies.RUNTIMES, strategies.NONE]},
    "require_rollback": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 600},
}


def main() -> None:
    _module.run(ARGUMENTS, phases.run)


if __name__ == "__main__":
    main()
