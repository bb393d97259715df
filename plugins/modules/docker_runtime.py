#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_runtime
short_description: Give Docker the NVIDIA runtimes and CDI devices
description:
  - Merges the runtimes into the C(daemon.json) that dockerd reads, and turns CDI on where Docker 25.0 to 28.1 needs
    that. Other settings, their order and their layout are kept.
  - Reloads Docker where that is enough, and restarts it only for CDI, to drop a setting, or because it started before
    the toolkit was installed and so refuses C(--gpus). If it does not report the new settings, the previous file is
    restored, even when the connection or the power is lost.
  - Rootless Docker and the snap are recognised, explained and not edited.
  - The diff shows only the settings that this module manages, so it never holds a proxy's password.
author: The gpunode.provision maintainers (@gpunode)
extends_documentation_fragment:
  - gpunode.provision._core
  - gpunode.provision._core.diff
  - gpunode.provision._runtimes.docker_and_crio
options:
  enable_cdi:
    description: Whether to make C(--device nvidia.com/gpu=0) work, from Docker 25. V(false) leaves that as it is. Unset
      keeps the earlier value, at first V(true).
    type: bool
  default_runtime:
    description: The runtime of containers that name none. Unset leaves it as it is, and empty text takes back what this
      module set.
    type: str
  spec_path:
    description: Where the CDI spec is to be, since Docker's own C(cdi-spec-dirs) must hold it. Unset means where
      the C(nvidia_cdi) role last put it, and empty text its default place.
    type: path
    version_added: 0.4.0
"""

EXAMPLES = r"""
- name: Add the runtimes, and turn CDI on
  gpunode.provision.docker_runtime:

- name: Do what disturbs no container, and warn of the rest
  gpunode.provision.docker_runtime:
    required: false

- name: Undo it all
  gpunode.provision.docker_runtime:
    state: absent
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
  description: Why Docker was left alone. Empty otherwise.
  returned: success
  type: str
restart_required:
  description: Whether the running daemon still needs a restart.
  returned: success
  type: bool
restarted:
  description: Whether Docker was restarted. Never true in check mode.
  returned: success
  type: bool
version:
  description: The version of Docker. Null if it was left alone.
  returned: success
  type: str
config_path:
  description: The file that dockerd reads. Null if Docker was left alone.
  returned: success
  type: str
reloaded:
  description: Whether Docker was told to read its file again. Never true in check mode.
  returned: success
  type: bool
runtimes:
  description: The names that the config gives C(docker run --runtime), or in check mode would give.
  returned: success
  type: list
  elements: str
  sample: [nvidia, nvidia-cdi, runc]
cdi:
  description: Whether a daemon that starts with this config resolves CDI names in C(--device).
  returned: success
  type: bool
"""

from ..module_utils import _module
from ..module_utils._arguments import runtimes as runtimes_arguments
from ..module_utils._node.runtimes import configure
from ..module_utils._node.runtimes.docker.runtime import DockerRuntime

ARGUMENTS = {
    **runtimes_arguments.DOCKER_AND_CRIO,
    "enable_cdi": {"type": "bool"},
    "default_runtime": {"type": "str"},
    "spec_path": {"type": "path"},
}


def main() -> None:
    _module.run(ARGUMENTS, lambda params, check: configure.run(DockerRuntime(), params, check))


if __name__ == "__main__":
    main()
