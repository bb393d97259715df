#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: mig
short_description: Divide GPUs with MIG, now and at every boot
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Sets MIG mode and makes GPU and compute instances through NVML, with the profiles that each GPU reports.
  - Placements are planned first, so any layout that fits is made, in whatever order it is written. Instances that
    match are kept, and one that is in use is never removed.
  - If a step fails, every GPU gets its earlier layout back, or the error says what is left.
  - A CDI spec of the C(nvidia_cdi) role follows at once. GPUs that the layout does not cover are left alone.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._node.layout
options:
  layout:
    description:
      - A list of entries, each with C(profiles), a mapping from a profile's name to its count on each GPU, or with
        C(enabled) set to V(false).
      - C(gpus) is V(all), the default, or a list of indexes in PCI address order, PCI addresses and UUIDs.
        C(device_filter) narrows an entry to models such as V(0x20B010DE).
      - A name such as V(1c.3g.20gb) is a compute instance that shares its GPU instance.
    type: raw
  config:
    description: The text of a mig-parted config file, in place of O(layout).
    type: str
"""

EXAMPLES = r"""
- name: Divide the first GPU, and keep the second whole
  gpunode.provision.mig:
    layout:
      - gpus: [0]
        profiles: {1g.5gb: 2, 2g.10gb: 1, 3g.20gb: 1}
      - gpus: [1]
        enabled: false

- name: Use a mig-parted file
  gpunode.provision.mig:
    config: "{{ lookup('ansible.builtin.file', 'config.yaml') }}"
    config_name: all-balanced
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
      mig_mode: enabled
      instances:
        - {profile: 3g.20gb, start: 4, id: 2, devices: [3g.20gb]}
      vgpus: []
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
from ..module_utils._steps import mig


def main() -> None:
    _module.run(mig.ARGUMENTS, mig.run)


if __name__ == "__main__":
    main()
