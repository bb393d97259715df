#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: vgpu_guest
short_description: Install and license the NVIDIA vGPU guest driver
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Installs the guest driver from your file in a virtual machine, or adopts the one that is there and never
    replaces it.
  - Writes the licence token and C(gridd.conf), restarts C(nvidia-gridd) if they changed, and waits until every vGPU is
    licensed. If a node that was licensed loses its licence or its daemon by the change, its files are put back.
  - It never reboots. It returns RV(reboot_required), on which the C(nvidia_vgpu) role acts.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._driver.network
  - gpunode.provision._driver.file
options:
  token:
    description: The text of the client configuration token, at most 64 KiB. By default the node's tokens are kept.
    type: str
  feature_type:
    description: C(FeatureType), which is V(0), V(1), V(2) or V(4). By default the node's is kept, except that with
      O(token) a missing one becomes 1, and so does 0 when the node gets its first token.
    type: raw
  gridd:
    description: Further settings of C(gridd.conf). V(null) removes one. Other lines are kept.
    type: dict
    default: {}
  license_timeout:
    description: How many seconds to wait for the licence, where there is a token. V(0) does not wait.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Install the guest driver and license it
  gpunode.provision.vgpu_guest:
    src: /srv/NVIDIA-Linux-x86_64-580.65.06-grid.run
    checksum: "sha256:{{ guest_sha256 }}"
    token: "{{ vault_vgpu_token }}"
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
from ..module_utils._steps import vgpu_guest


def main() -> None:
    _module.run(vgpu_guest.ARGUMENTS, vgpu_guest.run)


if __name__ == "__main__":
    main()
