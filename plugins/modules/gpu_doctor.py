#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_doctor
short_description: Find the root cause of a GPU fault
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Examines a node from the PCI bus through the module, libraries, device nodes, fabric, partitions and CDI specs to
    the container runtime. It changes nothing, and works on nodes that this collection never set up.
  - It judges each GPU's health by its vitals, its siblings and the kernel log, without putting it under load.
  - The lowest broken layer comes first, with what follows from it folded underneath.
  - It needs root for some checks. One that cannot run is listed in RV(unchecked), and the node is then not healthy.
  - A fault does not fail the task.
extends_documentation_fragment:
  - gpunode.provision._core
options:
  driver_root:
    description: Where the driver's files are. By default it is found.
    type: path
  timeout:
    description: Seconds that NVML or the CDI specs may take. The whole examination ends after three times as long.
    type: float
    default: 15
  expected_count:
    description:
      - How many GPUs the node must have, counting those that it passes through. V(0) asks for no number.
      - By default, the C(gpu_expected_count) that the C(site) playbook last recorded on the node.
    type: int
  facts:
    description: Whether to return RV(gpu).
    type: bool
    default: false
  kubeconfig:
    description:
      - A kubeconfig on the node. With it, the cluster's RuntimeClasses and device plugin are compared with the node.
      - The C(doctor) playbook does that from another host, for many nodes at once.
    type: path
  kubectl:
    description: The command, such as V(k3s kubectl).
    type: str
    default: kubectl
"""

EXAMPLES = r"""
- name: Examine the node
  gpunode.provision.gpu_doctor:
  become: true
  register: diagnosis
  failed_when: not diagnosis.healthy
"""

RETURN = r"""
healthy:
  description: Whether every check ran and none found an error.
  returned: success
  type: bool
findings:
  description: The root causes. Errors come first, and within a severity the lowest layer.
  returned: success
  type: list
  elements: dict
  contains:
    id:
      description: The kind of fault.
      type: str
      sample: cdi-stale
    severity:
      description: Only an V(error) makes the node unhealthy.
      type: str
      choices: [error, warning, note]
    layer:
      description: Where it lies.
      type: str
      choices: [pci, gpu, packages, module, libraries, nodes, fabric, partitions, cdi, runtime, cluster]
    message:
      description: What is wrong.
      type: str
    evidence:
      description: What was seen.
      type: list
      elements: str
    fix:
      description: What to do.
      type: str
    repair:
      description: The C(playbook) of this collection and the C(variables) that fix it, or V(null).
      type: dict
    action:
      description: What a fault of the hardware calls for, with its consequences. It is V(null) for software.
      type: str
      choices: [ignore, reset, reboot, vendor]
    gpus:
      description: The PCI addresses of the GPUs that the action is for.
      type: list
      elements: str
    consequences:
      description: The findings that this one explains, in the same form.
      type: list
      elements: dict
checked:
  description: The checks that ran.
  returned: success
  type: list
  elements: str
unchecked:
  description: Each C(check) that could not run, with the C(reason).
  returned: success
  type: list
  elements: dict
system:
  description: The node's C(hostname), C(os), C(kernel), C(machine) (the firmware's product name) and number of C(cpus).
  returned: success
  type: dict
time:
  description: When the examination began, by the node's clock.
  returned: success
  type: str
  sample: "2026-01-31T09:00:00.123456+00:00"
seconds:
  description: How long the examination of the node took.
  returned: success
  type: float
gpu:
  description:
    - What M(gpunode.provision.gpu_facts) gives, or V(null) if the node did not tell in time.
    - Each device also has C(health), with its vitals. A vital that the GPU does not tell is V(null).
    - Its C(acceptance) is what M(gpunode.provision.gpu_accept) last recorded of it, or V(null).
    - C(releases) has the version of each part of the driver and the toolkit, which the report's policy judges.
  returned: when O(facts=true)
  type: dict
"""

from functools import partial
from typing import Any

from ..module_utils import _module
from ..module_utils._cluster.diagnose import examination
from ..module_utils._core import finding
from ..module_utils._node.doctor import examine, text
from ..module_utils._node.host import isolate
from ..module_utils._node.info import kubernetes

ARGUMENTS = {
    "driver_root": {"type": "path"},
    "timeout": {"type": "float", "default": examine.TIMEOUT},
    "expected_count": {"type": "int"},
    "facts": {"type": "bool", "default": False},
    "kubeconfig": {"type": "path"},
    "kubectl": {"type": "str", "default": "kubectl"},
}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    diagnosis = examine.run(params["driver_root"], params["timeout"], expected_count=params["expected_count"])
    if params["kubeconfig"]:
        timeout = params["timeout"]
        describe = partial(isolate.call, "The node", partial(kubernetes.describe, timeout), 2 * timeout)
        diagnosis = finding.joined(diagnosis, examination.this_node(params, describe))
    if not params["facts"]:
        del diagnosis["gpu"]
    return {"changed": False, "msg": text.summary(diagnosis), **diagnosis}


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
