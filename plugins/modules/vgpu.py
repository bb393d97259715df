#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: vgpu
short_description: Make vGPUs, now and at every boot
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Enables the virtual functions of every GPU that has them, and makes vGPUs through mdev or vendor VFIO, whichever
    each GPU offers. MIG mode, MIG instances and mixed-size mode follow from the types.
  - vGPUs that exist are adopted with their UUIDs and functions, which then stay the same across boots. One that a
    virtual machine holds is never removed.
  - If a step fails, every GPU gets its earlier layout back, or the error says what is left.
  - It needs a running vGPU manager (M(gpunode.provision.vgpu_manager)) and an IOMMU (M(gpunode.provision.gpu_iommu)).
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._node.layout
options:
  layout:
    description:
      - A list of entries, each with C(types), a mapping from a type's name to its count on each GPU.
      - C(gpus) is V(all), the default, or a list of indexes in PCI address order, PCI addresses and UUIDs.
        C(device_filter) narrows an entry to models such as V(0x20B010DE).
      - A GPU without an entry keeps what was declared for it earlier, or else the vGPUs that it has.
    type: raw
  config:
    description: The text of a vgpu-device-manager config file, in place of O(layout).
    type: str
  kubevirt_spares:
    description:
      - The mdev types that the cluster's KubeVirt leaves alone, as the role C(nvidia_vgpu) finds them.
        V(*) stands for all. Making any other is refused on a node with a kubelet.
      - If this is unset, a type that is new to a GPU is refused on a node where KubeVirt runs.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Time-slice one GPU, and back the vGPUs of another with MIG
  gpunode.provision.vgpu:
    layout:
      - gpus: ["0000:07:00.0"]
        types: {A100X-4C: 10}
      - gpus: ["0000:0f:00.0"]
        types: {A100X-1-5C: 2, A100X-3-20C: 1}
"""

RETURN = r"""
gpus:
  description:
    - Each GPU that the layout covers, as it is now or in check mode would be. Empty while the driver is not there yet.
    - An instance that does not exist yet has no C(id), and a vGPU on a function that is not up yet has no C(function).
  returned: success
  type: list
  elements: dict
  sample:
    - pci_address: "0000:07:00.0"
      uuid: GPU-d00961b3-e435-cc08-73a9-b23bf53ed78a
      name: NVIDIA A100-PCIE-40GB
      mig_mode: disabled
      instances: []
      vgpus:
        - type: A100X-4C
          full_name: GRID A100X-4C
          type_id: 468
          interface: mdev
          uuid: 4b20d080-1b54-5048-85b3-a6a62d165c01
          function: "0000:07:00.4"
          function_device_id: 20b0
          in_use: false
repartitioned:
  description: Whether a GPU was divided anew, or in check mode would be. A change of the record alone does not count.
  returned: success
  type: bool
reboot_required:
  description: Whether a change of MIG mode waits for a reboot, after which the layout is made.
  returned: success
  type: bool
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import vgpu


def main() -> None:
    _module.run(vgpu.ARGUMENTS, vgpu.run)


if __name__ == "__main__":
    main()
