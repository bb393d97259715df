"""Describe a file on the controller, so that a node can judge it before it is copied. Private to this collection."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.errors import GpuError
from ..module_utils._node.driver.file import source

DOCUMENTATION = r"""
name: _preview
short_description: Read the checksum and the first bytes of a file
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description: Private to this collection.
options:
  _terms:
    description: Absolute paths on the controller.
    type: list
    elements: str
    required: true
"""

RETURN = r"""
_list:
  description: The C(name), C(sha256) and C(head) of each file.
  type: list
  elements: dict
"""


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[dict[str, str]]:
        try:
            return [source.read(path).encode() for path in terms]
        except GpuError as error:
            raise AnsibleLookupError(str(error)) from None
