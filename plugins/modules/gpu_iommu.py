#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_iommu
short_description: Put the GPUs behind an IOMMU
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Changes nothing if every NVIDIA GPU has an IOMMU group. Otherwise, on Intel, it adds C(intel_iommu=on) to the
    kernel's arguments, through a drop-in for C(update-grub) or through C(grubby).
  - Where no argument can help, it refuses and names the cause.
  - It never reboots. It returns RV(reboot_required), on which the roles act.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  kernel_args:
    description: Arguments to add together with C(intel_iommu=on). One that the kernel has with another value is left
      out. Unset keeps the earlier value, at first C(iommu=pt).
    type: list
    elements: str
  allow_reboot:
    description: Whether work that ends in a reboot may begin.
    type: bool
    default: false
  allow_disruption:
    description: Whether that reboot may stop containers or virtual machines, or take GPUs from their users.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Turn on the IOMMU from the next boot
  gpunode.provision.gpu_iommu:
    allow_reboot: true
"""

RETURN = r"""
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
from ..module_utils._steps import iommu


def main() -> None:
    _module.run(iommu.ARGUMENTS, iommu.run)


if __name__ == "__main__":
    main()
