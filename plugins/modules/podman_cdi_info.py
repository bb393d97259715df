#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: podman_cdi_info
short_description: Say whether Podman would find the CDI spec
description:
  - Podman needs no handlers, so nothing is changed. This warns if it is older than 4.1, or if it does not look in the
    folder that holds the spec, and says what to do.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
options:
  spec_dirs:
    description: The CDI spec folders. The spec is taken to be in the last one, unless the node records another path. By
      default those on record, else C(/etc/cdi) and C(/var/run/cdi).
    type: list
    elements: path
"""

EXAMPLES = r"""
- name: Require that Podman finds the GPUs
  gpunode.provision.podman_cdi_info:
  register: podman
  failed_when: not podman.cdi
"""

RETURN = r"""
cdi:
  description: Whether root's Podman would resolve the names of the spec in C(--device).
  returned: success
  type: bool
reason:
  description: Why it would not. Empty otherwise.
  returned: success
  type: str
needed:
  description: Whether Podman is the node's only container runtime, so that no container gets a GPU without it.
  returned: when Podman is installed and would not resolve the names
  type: bool
version:
  description: The version of Podman. Null if the node has none.
  returned: success
  type: str
spec_dirs:
  description: The folders in which Podman looks.
  returned: success
  type: list
  elements: str
"""

from ..module_utils import _module
from ..module_utils._steps import podman


def main() -> None:
    _module.run(podman.ARGUMENTS, podman.run)


if __name__ == "__main__":
    main()
