#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_toolkit
short_description: Install or adopt the NVIDIA Container Toolkit
version_added: 0.1.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Installs the toolkit's four packages at one version, and pins them.
  - Adds C(/usr/local/bin/nvidia-container-runtime.cdi), the runtime in CDI mode, which NVIDIA does not publish.
    The toolkit's own C(config.toml) is changed only for O(device_list_strategy), O(strict_allocation), a driver
    outside C(/), and to keep a pod from asking for a GPU by an annotation.
  - Where Docker runs beside a kubelet, it adds runtimes and a hook with which Docker is exempt from strict allocation.
  - On Container-Optimized OS it copies the programs out of NVIDIA's image into C(/home/kubernetes/bin/gpu-node).
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._driver.network
options:
  version:
    description: The exact version. By default an installed toolkit is kept, and a node without one gets 1.20.2.
    type: str
  add_repository:
    description: Whether to add the repositories that the packages need, where they are not listed yet. Unset keeps the
      earlier value, at first true.
    type: bool
  repo_url:
    description: NVIDIA's repository or a mirror of it; the folder that holds gpgkey and stable/. Unset keeps the
      earlier value. At first, or if it is empty, https://nvidia.github.io/libnvidia-container.
    type: str
  repo_key:
    description: The repository's key, as a URL or an absolute path on the node. Unset keeps the earlier value. At
      first, or if it is empty, the one in the repository.
    type: str
    version_added: 0.2.0
  repo_key_fingerprint:
    description: The key that must have signed the repository. Unset keeps the earlier value. At first, or if it is
      empty, NVIDIA's.
    type: str
  pin:
    description: Whether to hold the packages at their version. With false, the holds that the collection made are
      released. Unset keeps the earlier value, at first true.
    type: bool
  spec_dirs:
    description: The folders in which the CDI-mode runtime looks for specs. Unset keeps the earlier value. At first, or
      if the list is empty, C(/etc/cdi) and C(/var/run/cdi).
    type: list
    elements: path
  allow_disruption:
    description: Whether systemd may be reloaded while containers hold GPUs through NVIDIA's legacy hook, and lose them.
    type: bool
    default: false
  allow_transient:
    description: Whether to go on under Container-Optimized OS, whose next boot wipes the set-up.
    type: bool
    default: false
    version_added: 0.4.0
  device_list_strategy:
    description: How a device plugin passes GPUs to pods. V(volume-mounts) makes the runtime accept such requests.
    type: str
    choices: [auto, cdi-cri, cdi-annotations, envvar, volume-mounts]
    default: auto
    version_added: 0.2.0
  strict_allocation:
    description:
      - Whether the runtime ignores C(NVIDIA_VISIBLE_DEVICES) in containers that lack C(CAP_SYS_ADMIN).
        By default an earlier choice stays, and without one a node with a kubelet is strict.
      - It is refused if the device plugin on the node, a running pod or a runtime of Docker relies on the variable.
    type: bool
    version_added: 0.2.0
  strict_after:
    description:
      - What the playbook C(site) has yet to adapt to strict allocation. If that stands in the way, the setting is left
        for later and RV(strict_pending) names it.
    type: list
    elements: str
    choices: [plugin, docker]
    default: []
    version_added: 0.4.0
  driver_root:
    description: Where the driver is, if not in C(/). Unset takes the root that the C(nvidia_cdi) role recorded.
      Without one, or if it is empty, it is looked for.
    type: path
    version_added: 0.2.0
  image_mirrors:
    description: For each registry, what to put in its place in the name of the toolkit's image.
    type: dict
    default: {}
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Install one version of the toolkit
  gpunode.provision.gpu_toolkit:
    version: 1.20.2
"""

RETURN = r"""
version:
  description: The toolkit's version.
  returned: when it is installed, or in check mode would be
  type: str
cdi_runtime:
  description: The path of the runtime in CDI mode.
  returned: when the toolkit is installed
  type: str
strict_pending:
  description: Those of O(strict_after) that strict allocation waits for.
  returned: success
  type: list
  elements: str
advice:
  description: What a device plugin will need, if the node has none yet and becomes strict. Empty otherwise.
  returned: success
  type: str
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import toolkit


def main() -> None:
    _module.run(toolkit.ARGUMENTS, toolkit.run)


if __name__ == "__main__":
    main()
