"""Run the module _gpu_plan for the steps that the run's tags select."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleActionFail

from ..plugin_utils import _role_specs, _site
from . import _upload

# EL8 and SLES 15 come with Python 3.6, on which no module runs, and a kind node has none.
FIND_PYTHON = """
for name in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9; do
    $name -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null && exit
done
for name in dnf zypper apt-get; do command -v $name >/dev/null && echo "needs $name" && exit; done
"""


class ActionModule(_upload.ActionModule):
    def call(self, arguments: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
        variables = task_vars or {}
        inherited = self._task.get_play().tags
        tags = _site.selected_tags(variables["ansible_run_tags"], variables["ansible_skip_tags"], inherited)
        if not tags:
            return {"changed": False, "tags": [], "steps": {}, "order": []}
        if problems := [*_role_specs.problems(_site.ROLES, variables, self._templar.template), *arguments["refusals"]]:
            raise AnsibleActionFail(" ".join(problems))
        steps = {name: dict(each) for name, each in arguments["steps"].items() if each and _site.is_asked(name, tags)}
        result = super().call({"steps": steps, "can_ask_kubevirt": arguments["can_ask_kubevirt"]}, task_vars)
        if result.get("failed"):
            installer = self._installer_of_python(result, variables)
            return {"changed": bool(self._task.check_mode), "needs_python": installer} if installer else result
        if problem := _site.conflict(result["steps"], tags, arguments["verify_handlers"]):
            return {"failed": True, "msg": problem, "refused": True, "node": result.get("node")}
        # In a real run, the call that makes a change is the one that counts.
        return {**result, "tags": tags, "changed": result["changed"] and bool(self._task.check_mode)}

    def files_of(self, arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {name: each for name, each in arguments["steps"].items() if "remote_src" in each}

    def encoded(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the steps as one text, which Ansible keeps out of logs without hiding each of its words."""
        return {**arguments, "steps": json.dumps(arguments["steps"], default=str)}

    def _installer_of_python(self, failure: dict[str, Any], variables: dict[str, Any]) -> str:
        """Return the package manager, if the module did not start because the node lacks a Python that we may add."""
        started = "refused" in failure and not failure.get("python_too_old")
        interpreter = self._templar.template(variables.get("ansible_python_interpreter", "auto"))
        if started or not interpreter.startswith("auto"):
            return ""
        answer = self._low_level_execute_command(FIND_PYTHON, sudoable=False, executable="/bin/sh")
        return str(answer["stdout"]).partition("needs ")[2].strip()
