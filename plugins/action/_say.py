"""Print lines for people. Private to this collection."""

from __future__ import annotations

from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

ARGUMENTS = {"lines": {"type": "list", "elements": "str", "required": True}}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        lines = self.validate_argument_spec(ARGUMENTS)[1]["lines"]
        # Text would spoil an output that a program reads.
        if "json" not in constants.DEFAULT_STDOUT_CALLBACK:  # type: ignore[attr-defined]
            Display().display("\n".join(lines))
        return {**result, "changed": False, "lines": lines}
