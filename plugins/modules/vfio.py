#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: vfio
short_description: Bind GPUs to VFIO for passthrough, now and at every boot
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Binds each GPU and the rest of its IOMMU group by address, so other cards of the same model stay the host's.
  - Refuses a group that holds a device with a driver of the host, or a GPU that was not chosen.
  - A GPU's MIG instances, vGPUs and virtual functions go first. A GPU that a process or VM holds is refused.
  - A CDI spec of the C(nvidia_cdi) role follows at once.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  gpus:
    description: PCI addresses, indexes in PCI address order, or V(all). By default, the GPUs on record.
    type: list
    elements: raw
  default_all:
    description: Whether every GPU is taken if O(gpus) is unset, unless the workload is already C(vm-passthrough) and
      has GPUs on record.
    type: bool
    default: false
    version_added: 0.4.0
  leave_nvswitches:
    description:
      - Whether NVSwitches stay with the host. CUDA in a VM then needs an activated fabric partition, or a driver that
        is loaded with C(NVreg_NvLinkDisable=1).
      - With V(false) they are bound to VFIO with the GPUs, which takes every GPU. Any other choice of GPUs is refused,
        unless the fabric manager runs with C(FABRIC_MODE=1).
      - Unset keeps the earlier value, at first V(false).
    type: bool
    version_added: 0.4.0
  state:
    description: V(absent) gives them back to the host's drivers.
    type: str
    choices: [present, absent]
    default: present
  exclusive:
    description: Whether GPUs that are on record and not in O(gpus) are given back.
    type: bool
    default: false
  persist:
    description: Whether each boot binds them again. V(false) also takes them off the record.
    type: bool
    default: true
  allow_transient:
    description: Whether to go on where a boot wipes the set-up, as under Container-Optimized OS or without systemd.
    type: bool
    default: false
    version_added: 0.4.0
  allow_disruption:
    description: Whether an idle container may lose its GPU, the host its console, or jobs the fabric manager.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Pass one GPU through
  gpunode.provision.vfio:
    gpus: ["0000:3b:00.0"]
"""

RETURN = r"""
gpus:
  description: The GPUs that are passed through, with the driver that each has now.
  returned: success
  type: list
  elements: dict
  sample:
    - {pci_address: "0000:3b:00.0", driver: vfio-pci, iommu_group: 21, devices: ["0000:3b:00.0", "0000:3b:00.1"]}
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import vfio


def main() -> None:
    _module.run(vfio.ARGUMENTS, vfio.run)


if __name__ == "__main__":
    main()
