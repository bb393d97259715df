"""Bring a file to the controller, where only its owner can ever read it. Private to this collection."""

from __future__ import annotations

import base64
import os
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..module_utils._core import files
from ..module_utils._core.errors import GpuError

ARGUMENTS = {"src": {"type": "str", "required": True}, "dest": {"type": "str", "required": True}}


class ActionModule(ActionBase):
    _supports_check_mode = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        params = self.validate_argument_spec(ARGUMENTS)[1]
        read = self._execute_module("ansible.builtin.slurp", {"src": params["src"]}, task_vars=task_vars)
        self._remove_tmp_path(self._connection._shell.tmpdir)
        if "content" not in read:
            return {**result, **read}
        try:
            os.makedirs(os.path.dirname(params["dest"]), exist_ok=True)
            files.write(params["dest"], base64.b64decode(read["content"]), 0o600)
        except (GpuError, OSError) as error:
            raise AnsibleActionFail(str(error)) from None
        return {**result, "changed": True, "dest": params["dest"]}
