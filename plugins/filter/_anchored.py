"""Give a relative path on the controller a starting point that users can know. Private to this collection."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

DOCUMENTATION = r"""
name: _anchored
short_description: Start a relative path at the working folder, under this collection's playbooks
version_added: 0.3.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Private to this collection.
  - A task on the controller runs in the playbook's folder, which for our own playbooks is inside the collection.
positional: playbook_dir
options:
  _input:
    description: The path.
    type: str
    required: true
  playbook_dir:
    description: The variable of that name.
    type: str
    required: true
  if_present:
    description: Whether to leave alone what is not there, since it may be no path.
    type: bool
    default: false
"""

RETURN = r"""
_value:
  description: The path for a task on the controller.
  type: str
"""

OUR_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


def anchored(path: str, playbook_dir: str, if_present: bool = False) -> str:
    if not path or Path(playbook_dir).resolve() != OUR_PLAYBOOKS:
        return path
    expanded = os.path.expanduser(os.path.expandvars(path))
    return path if if_present and not os.path.exists(expanded) else os.path.abspath(expanded)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"_anchored": anchored}
