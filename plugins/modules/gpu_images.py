#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_images
short_description: Load container images from files, for pods
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Loads archives into the containerd that kubelet uses, which may be that of K3s, RKE2, k0s or MicroK8s.
  - An archive is skipped while containerd has each of its images, with the same content. The node needs no GPU.
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
options:
  archives:
    description: Absolute paths on the node, of uncompressed files from C(ctr images export), C(docker save) or
      C(podman save).
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Give the node the device plugin's image
  gpunode.provision.gpu_images:
    archives: [/mnt/mirror/images/k8s-device-plugin.tar]
"""

RETURN = r"""
images:
  description: The names of the images in the archives.
  returned: success
  type: list
  elements: str
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import images


def main() -> None:
    _module.run(images.ARGUMENTS, images.run)


if __name__ == "__main__":
    main()
