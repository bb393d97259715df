#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_driver
short_description: Install or adopt the NVIDIA driver
version_added: 0.1.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Installs the driver from NVIDIA's repository, the distribution's or the runfile in O(src), with kernel headers,
    and with the fabric manager where there are NVSwitches. It then pins it, loads it and starts its daemons.
  - A driver that is already installed is adopted on any system, and is never replaced. If a newer one is asked for,
    the node is set up for the driver that it has, and RV(pending) says so. An older one, or only another flavour, is
    refused. So is a node that has the vGPU manager.
  - It never reboots. It returns RV(reboot_required), on which the C(nvidia_driver) role acts.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._driver
  - gpunode.provision._driver.extras
  - gpunode.provision._driver.network
  - gpunode.provision._driver.file
options:
  persistence_mode:
    description: Whether to run C(nvidia-persistenced). V(false) leaves that daemon as it is. Unset keeps the earlier
      value, at first V(true).
    type: bool
  kernel:
    description:
      - The kernel that gets the module, which is V(running), V(next) for the one that boots next, or a release.
      - For another kernel than the running one the driver is installed and pinned, and nothing is loaded or started.
    type: str
    default: running
    version_added: 0.2.0
  driver_root:
    description: Where a driver that something else installs is. It is left alone. Unset takes the root that
      the C(nvidia_cdi) role recorded. Without one, or if it is empty, it is looked for.
    type: path
    version_added: 0.2.0
  machine_image:
    description: Whether a machine that has no GPU gets the driver for a later boot, instead of being refused.
    type: bool
    default: false
    version_added: 0.2.0
  machine_image_fabric:
    description: What the machines of that image need. V(nvswitch) is the fabric manager, and V(nvlsm) adds NVLSM.
    type: str
    choices: [none, nvswitch, nvlsm]
    default: none
    version_added: 0.2.0
  mig:
    description: Whether MIG is going to be set up. A Grace node then gets no coherent memory mode, which rules MIG out.
    type: bool
    default: false
    version_added: 0.4.0
  after_switch:
    description: In check mode, plan as if the vGPU manager were already removed and no GPU were bound
      to VFIO. The C(site) playbook checks a change of C(gpu_workload) this way before it removes anything.
      Ignored outside check mode.
    type: bool
    default: false
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Install the driver that suits the GPUs, from branch 580
  gpunode.provision.gpu_driver:
    branch: "580"
"""

RETURN = r"""
version:
  description: The version of the driver that the node has, or in check mode will have. It is null where that cannot
    be told, as for another owner's driver that is not running.
  returned: success
  type: str
driver_changed:
  description: Whether this call installed, built or loaded the driver, or needs a reboot for that. Pins and settings
    do not count.
  returned: success
  type: bool
  version_added: 0.4.0
pending:
  description: Sentences that name a newer driver that was asked for and is left to the C(upgrade) playbook. Empty
    if there is none.
  returned: success
  type: list
  elements: str
  version_added: 0.4.0
reboot_required:
  description: Whether the node must reboot, and this module run again, before the GPUs can be used.
  returned: success
  type: bool
reload_pending:
  description: Whether the loaded module has other parameters than are set now. This module never reloads it.
  returned: success
  type: bool
  version_added: 0.2.0
control_plane:
  description: Whether a Kubernetes control plane or etcd runs on the node.
  returned: success
  type: bool
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import driver


def main() -> None:
    _module.run(driver.ARGUMENTS, driver.run)


if __name__ == "__main__":
    main()
