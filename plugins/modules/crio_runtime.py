#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: crio_runtime
short_description: Give CRI-O NVIDIA runtime handlers
description:
  - Writes one drop-in, C(zz-gpu-node.conf), with handlers that copy the monitor settings of the default handler. No
    other file of CRI-O is edited.
  - Where the NVIDIA runtime would find neither runc nor crun, CRI-O's own is added to its list.
  - Restarts CRI-O when the drop-in changes or the running daemon lags behind it. If it does not come back with the
    handlers, the previous files are restored, even when the connection or the power is lost.
  - An OpenShift node is not edited.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._runtimes.docker_and_crio
options:
  default_handler:
    description: The handler of pods that name none. Unset leaves it as it is, and empty text takes back what this
      module set.
    type: str
"""

EXAMPLES = r"""
- name: Add the nvidia and nvidia-cdi handlers
  gpunode.provision.crio_runtime:

- name: Override the handlers that the GPU Operator left behind
  gpunode.provision.crio_runtime:
    take_over: true
"""

RETURN = r"""
changes:
  description: The steps that were taken, or in check mode would be.
  returned: success
  type: list
  elements: str
configured:
  description: Whether the config has the NVIDIA runtimes, or in check mode would have them.
  returned: success
  type: bool
reason:
  description: Why CRI-O was left alone. Empty otherwise.
  returned: success
  type: str
restart_required:
  description: Whether the running daemon still needs a restart.
  returned: success
  type: bool
restarted:
  description: Whether CRI-O was restarted. Never true in check mode.
  returned: success
  type: bool
version:
  description: The version of CRI-O. Null if it was left alone.
  returned: success
  type: str
config_path:
  description: The drop-in. Null if CRI-O was left alone.
  returned: success
  type: str
handlers:
  description: The names of all handlers that the config has, or in check mode would have.
  returned: success
  type: list
  elements: str
  sample: [crun, nvidia, nvidia-cdi]
"""

from ..module_utils import _module
from ..module_utils._arguments import runtimes as runtimes_arguments
from ..module_utils._node.runtimes import configure
from ..module_utils._node.runtimes.crio.runtime import CrioRuntime


def main() -> None:
    _module.run(
        {**runtimes_arguments.DOCKER_AND_CRIO, "default_handler": {"type": "str"}},
        lambda params, check: configure.run(CrioRuntime(), params, check),
    )


if __name__ == "__main__":
    main()
