"""Fail a host, or count it as unreachable. Private to this collection."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

ARGUMENTS = {"msg": {"type": "str", "required": True}, "lost": {"type": "bool", "default": False}}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        params = self.validate_argument_spec(ARGUMENTS)[1]
        if params["lost"] and not (task_vars or {}).get("_gpu_summary_follows"):
            raise AnsibleConnectionFailure(params["msg"])
        return {**result, "failed": True, **params}
