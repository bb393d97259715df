#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_upgrade
short_description: (Private) Take one step of a node's driver upgrade
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - The node's side of the C(nvidia_upgrade) role, which drains, reboots and verifies between the phases.
  - Each phase can be repeated. C(/etc/gpu-node/upgrade.json) holds all that it takes to finish or undo the upgrade.
  - In check mode V(prepare) makes its refusals, and every other phase only looks.
  - Each phase returns the C(stage), the C(turn) of the run in charge, and as C(failure) why the node is going back.
    Each is null where there is none.
  - V(preflight) also returns the C(version) that the node has or had when the upgrade began, the versions C(offered),
    newest first, and those that it C(accepts), since it goes down only when asked to. C(keeps) is the version that
    needs no further change, and C(resumes) says that an earlier run sent the node there. Nodes of one C(system) should
    get one version. C(skewed) says that a load would give another module than the loaded one.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._driver
  - gpunode.provision._driver.network
  - gpunode.provision._outage
options:
  phase:
    description:
      - V(preflight) tells what is on offer and what is pending, and changes nothing.
      - V(prepare) downloads the new driver and the way back, and gives this run its C(turn).
      - V(stop) stops the driver's daemons, and fails with the names of the holders that are left.
      - V(switch) changes the driver, or after V(revert) changes it back.
      - V(move) records that the node's GPUs are about to go to another allocator. A move has no other change.
      - V(start) loads it, and brings back daemons, MIG instances, vGPUs and the CDI spec.
      - V(compare) tests the GPUs under load, and fails if they did better before.
      - V(await) waits for a boot to end, if the node has rebooted.
      - V(commit) accepts the change and starts the virtual machines that were stopped.
      - V(end) removes the record and the downloads. Until then V(prepare) can reopen the upgrade with another goal.
    type: str
    choices: [preflight, prepare, stop, switch, move, start, compare, await, revert, commit, end]
    default: preflight
  target:
    description: The version that V(prepare) gets. By default the installed one, or that of an unfinished upgrade.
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
        description: A URL or a path. It is never logged. An entry without one is passed over.
        type: str
      checksum:
        description: The file's SHA-256 checksum.
        type: str
      remote_src:
        description: Whether a path is on the node, or else on the controller.
        type: bool
        default: true
  force:
    description: Whether to begin even if nothing is pending.
    type: bool
    default: false
  repartitions:
    description: Whether the caller is going to divide the GPUs anew.
    type: bool
    default: false
  allocator:
    description: What the run names to hand out the GPUs in Kubernetes. A move that is halfway turns to it.
    type: str
    choices: [device-plugin, dra]
  moves_from:
    description: What does that now, if it is another.
    type: str
    choices: [device-plugin, dra]
  own_verification:
    description:
      - Whether the caller has checks of its own to pass before V(commit).
      - An upgrade that began with them is not resumed while this is left out.
    type: bool
  accept:
    description:
      - Whether V(stop) first tests the GPUs under load, and V(compare) holds the changed node to those figures.
      - An upgrade that began with that keeps it while this is left out.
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
    choices: [apptainer, containerd, crio, docker, enroot, k3s, podman, rke2, none]
  require_rollback:
    description: Whether to refuse when the installed driver cannot be kept for a rollback.
    type: bool
    default: true
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from typing import Any

from ..module_utils import _module
from ..module_utils._arguments import driver as driver_arguments
from ..module_utils._arguments import outage
from ..module_utils._node.upgrade import move, phases
from ..module_utils._node.verify import strategies

FILE: dict[str, Any] = {
    "name": {"type": "str", "choices": ["driver", "vgpu-manager", "vgpu-guest", "rollback"], "required": True},
    **{key: driver_arguments.FILE[key] for key in ("src", "checksum", "remote_src")},
}
ARGUMENTS: dict[str, Any] = {
    **driver_arguments.DRIVER,
    **outage.TERMS,
    **{name: {"type": "bool", "default": False} for name in ("force", "repartitions")},
    **{name: {"type": "str", "choices": list(move.TITLES)} for name in ("allocator", "moves_from")},
    "target": {"type": "str"},
    "phase": {"type": "str", "choices": ["preflight", "prepare", *phases.STEPS], "default": "preflight"},
    "files": {"type": "list", "elements": "dict", "default": [], "options": FILE},
    "own_verification": {"type": "bool"},
    "accept": {"type": "bool"},
    "handlers": {"type": "list", "elements": "str", "default": ["nvidia-cdi", "nvidia"]},
    "runtimes": {"type": "list", "elements": "str", "choices": [*strategies.RUNTIMES, strategies.NONE]},
    "require_rollback": {"type": "bool", "default": True},
}


def main() -> None:
    _module.run(ARGUMENTS, phases.run)


if __name__ == "__main__":
    main()
