#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_node
short_description: (Private) Make the CDI spec now, at every boot, and after every driver change
version_added: 0.1.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Loads the kernel modules, makes the device nodes and their C(/dev/char) links, and writes the spec of kind
    C(nvidia.com/gpu).
  - Installs C(/usr/local/bin/gpu-node), its settings in C(/etc/gpu-node/) and the systemd units that do the same with
    no controller. NVIDIA's own C(nvidia-cdi-refresh) unit is set aside with a drop-in.
  - Records the GPUs' PCI addresses, so that verification notices one that leaves the bus.
  - A setting of the spec that is left out keeps its earlier value. An empty value, or the default itself, resets it.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._node.cdi
options:
  name_by_uuid:
    description: Whether V(uuid) is added to the name strategies, as a device plugin that names GPUs by UUID needs.
    type: bool
    default: false
    version_added: 0.4.0
  machine_image:
    description: Whether a machine that has no GPU gets only what makes the spec at a later boot.
    type: bool
    default: false
    version_added: 0.2.0
  boot_wait:
    description: Seconds for which a boot waits for a late driver before runtimes start. It keeps trying afterwards.
      Unset keeps the earlier value, at first 60.
    type: int
  forget_gpus:
    description: PCI addresses of GPUs that were removed for good.
    type: list
    elements: str
    default: []
  allow_transient:
    description: Whether to go on under Container-Optimized OS, whose next boot wipes the set-up.
    type: bool
    default: false
  allow_disruption:
    description: Whether systemd may be reloaded while containers hold GPUs through NVIDIA's legacy hook, and lose them.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""

from ..module_utils import _module
from ..module_utils._steps import cdi


def main() -> None:
    _module.run(cdi.ARGUMENTS, cdi.run)


if __name__ == "__main__":
    main()
