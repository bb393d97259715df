# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

"""Read a file that the user names, and name it if it cannot be read. Private to this collection."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _text
short_description: Read the text of a file on the controller
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Private to this collection.
  - Like P(ansible.builtin.file#lookup), it opens files that Ansible Vault has encrypted. Unlike it, it refuses bytes
    that are not text, which no module could be given.
options:
  _terms:
    description: Absolute paths on the controller.
    type: list
    elements: str
    required: true
  yaml:
    description: Whether each file must be YAML that NVIDIA's tools can read.
    type: bool
    default: false
"""

RETURN = r"""
_list:
  description: The text of each file.
  type: list
  elements: str
"""

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core import yaml_reader
from ..module_utils._core.errors import GpuError


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[str]:
        return [self._read(path, is_yaml=kwargs.get("yaml", False)) for path in terms]

    def _read(self, path: str, *, is_yaml: bool) -> str:
        loader: Any = self._loader
        decrypted = loader.get_real_file(path)
        try:
            content = Path(decrypted).read_bytes()
            return _checked_yaml(content) if is_yaml else content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise AnsibleLookupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except GpuError as error:
            raise AnsibleLookupError(f"{path} cannot be read: {error}.") from None
        finally:
            loader.cleanup_tmp_file(decrypted)


def _checked_yaml(content: bytes) -> str:
    list(yaml_reader.documents(content))
    # To a module, an empty string means that there is no file.
    return yaml_reader.text(content) or "\n"
