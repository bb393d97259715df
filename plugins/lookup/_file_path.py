# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

"""Find a file that the user names. Private to this collection."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _file_path
short_description: Find a file on the controller
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Private to this collection.
  - It looks where M(ansible.builtin.copy) does, and then in the working folder, since the folder of our playbooks is
    inside the collection.
options:
  _terms:
    description: Paths on the controller.
    type: list
    elements: str
    required: true
"""

RETURN = r"""
_list:
  description: The absolute path of each file.
  type: list
  elements: str
"""

import os
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[str]:
        return [self._locate(os.path.expanduser(term), variables or {}) for term in terms]

    def _locate(self, term: str, variables: dict[str, Any]) -> str:
        for path in (self.find_file_in_search_path(variables, "files", term, ignore_missing=True), term):
            if path and os.path.isfile(path):
                return os.path.abspath(path)
        raise AnsibleLookupError(f"{term} is not on the controller, beside the playbook or in {os.getcwd()}.")
