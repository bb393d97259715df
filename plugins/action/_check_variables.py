"""Refuse or warn of the variables that would be ignored or misread. Private to this collection."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.errors import AnsibleUndefinedVariable
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils import _variable_checks


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = {**super().run(tmp, task_vars), "changed": False}
        variables, values = task_vars or {}, {}
        for name in filter(variables.__contains__, _variable_checks.WITH_CHECKED_VALUES):
            # The role that reads such a variable reports it, and this play may not have that role.
            with contextlib.suppress(AnsibleUndefinedVariable):
                values[name] = self._templar.template(variables[name])
        errors, warnings = _variable_checks.check_names(variables)
        errors += _variable_checks.check_values(values)
        # Ansible shows a text once in a run, however many hosts and plays repeat it.
        for warning in warnings:
            Display().warning(warning)
        return {**result, "failed": True, "msg": " ".join(errors)} if errors else result
