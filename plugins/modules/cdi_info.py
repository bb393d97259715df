#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cdi_info
short_description: Report what a container runtime would resolve from the CDI specs
version_added: 0.1.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Loads the spec folders by the CDI library's rules, then checks the winning specs against the node, which that
    library does not do.
  - A file over 1 MiB, or nested deeper than 20 levels, is reported as unparsable.
extends_documentation_fragment:
  - gpunode.provision._core
options:
  spec_dirs:
    description: The folders to read, lowest priority first.
    type: list
    elements: path
    default: [/etc/cdi, /var/run/cdi]
  kind:
    description:
      - A kind that must be on offer.
      - By default C(nvidia.com/gpu) must be, unless the node has no NVIDIA GPU or has a management spec.
    type: str
  max_version:
    description: The newest spec format that the runtime reads. By default the newest that all installed runtimes read.
    type: str
    choices: [0.3.0, 0.4.0, 0.5.0, 0.6.0, 0.7.0, 0.8.0, 1.0.0, 1.1.0]
"""

EXAMPLES = r"""
- name: Fail unless containers can ask for a GPU
  gpunode.provision.cdi_info:
    kind: nvidia.com/gpu
  register: cdi
  failed_when: cdi.problems | length > 0
"""

RETURN = r"""
devices:
  description: Each qualified device name, with the file that provides it.
  returned: always
  type: dict
  sample: {nvidia.com/gpu=0: /var/run/cdi/nvidia.yaml}
problems:
  description: What keeps containers from getting a working device. Empty on a healthy node.
  returned: always
  type: list
  elements: dict
  contains:
    id:
      description: The kind of problem.
      type: str
      choices:
        - cdi-duplicate
        - cdi-hook-missing
        - cdi-incomplete
        - cdi-major-drift
        - cdi-missing
        - cdi-nodes-omitted
        - cdi-stale
        - cdi-too-new
        - cdi-unparsable
    path:
      description: The file at fault, if there is one.
      type: str
    message:
      description: What was found.
      type: str
notes:
  description: Specs that are overridden by another, in the form of RV(problems), with the id C(cdi-shadowed).
  returned: always
  type: list
  elements: dict
max_version:
  description: The newest format that was accepted.
  returned: always
  type: str
"""

from dataclasses import asdict
from typing import Any

from ..module_utils import _module
from ..module_utils._node.cdi import registry, schema
from ..module_utils._node.runtimes import installed, programs

ARGUMENTS = {
    "spec_dirs": {"type": "list", "elements": "path", "default": list(schema.SPEC_DIRS)},
    "kind": {"type": "str"},
    "max_version": {"type": "str", "choices": list(schema.VERSIONS)},
}


def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
    newest = params["max_version"] or installed.newest_cdi_version(programs.find())
    found = registry.inspect(params["spec_dirs"], newest, params["kind"])
    return {
        "changed": False,
        "devices": found.devices,
        "problems": [asdict(problem) for problem in found.problems],
        "notes": [asdict(note) for note in found.notes],
        "max_version": newest,
    }


def main() -> None:
    _module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
