#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: vgpu_manager
short_description: Install or adopt the NVIDIA vGPU manager
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Installs the licensed manager from your file, with kernel headers, build tools and DKMS. It then loads its modules
    and starts its services. It enables no virtual functions and makes no vGPUs.
  - A manager that is already installed is adopted, and is never replaced. A newer file is reported in RV(pending),
    and an older one is refused. So is a node that has another driver.
  - It never reboots. It returns RV(reboot_required), on which the C(nvidia_vgpu) role acts.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._driver.network
  - gpunode.provision._driver.file
options:
  after_switch:
    description: In check mode, plan as if another kind of driver were already removed and no GPU were bound
      to VFIO. The C(site) playbook checks a change of C(gpu_workload) this way before it removes anything.
      Ignored outside check mode.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Install the manager from an internal server
  gpunode.provision.vgpu_manager:
    src: https://files.example.com/NVIDIA-Linux-x86_64-580.65.05-vgpu-kvm.run
    checksum: "sha256:{{ manager_sha256 }}"

- name: Install it from a file on the controller
  gpunode.provision.vgpu_manager:
    src: NVIDIA-Linux-x86_64-580.65.05-vgpu-kvm.run
    remote_src: false
    checksum: "sha256:{{ manager_sha256 }}"
"""

RETURN = r"""
version:
  description: The driver's version.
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
  description: Whether the node must reboot, and this module run again.
  returned: success
  type: bool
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
from ..module_utils._steps import vgpu_manager


def main() -> None:
    _module.run(vgpu_manager.ARGUMENTS, vgpu_manager.run)


if __name__ == "__main__":
    main()
