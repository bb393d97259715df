"""Run a module of this collection with the zip that it needs. meta/runtime.yml routes the modules here."""

from __future__ import annotations

import base64
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils import _module
from ..plugin_utils import _bundle


class ActionModule(ActionBase):
    _supports_async = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        try:
            result.update(self._call_and_clean_up(task_vars))
        except AnsibleConnectionFailure as error:
            # No rescue catches an unreachable host, so a roll would go on, or end before its summary.
            if not (task_vars or {}).get("_gpu_summary_follows"):
                raise
            result.update(failed=True, lost=True, msg=str(error))
        # A preflight uses check mode only to refuse early. The call that makes the change is the one that counts.
        if self._templar.template((task_vars or {}).get("_gpu_preflight", False)):
            result["changed"] = False
        return result

    def _call_and_clean_up(self, task_vars: dict[str, Any] | None) -> dict[str, Any]:
        try:
            return self.call(dict(self._task.args), task_vars)
        finally:
            if not self._in_background:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    @property
    def _in_background(self) -> bool:
        return bool(self._task.async_val) and not self._connection.has_native_async

    def call(self, arguments: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
        """Run the task's module once, and return its result."""
        module = self._task.action.rpartition(".")[2]
        result: dict[str, Any] = self._execute_module(
            module_name=f"gpunode.provision.{module}",
            module_args={**self.encoded(arguments), "bundle": base64.b64encode(_bundle.for_module(module)).decode()},
            task_vars=task_vars,
            wrap_async=self._in_background,
        )
        # Without `refused`, the module failed before its work began, as it does at its imports on an old Python.
        if result.get("failed") and "refused" not in result and not self._in_background:
            result["msg"] = self._python_problem(task_vars) or result.get("msg")
        return result

    def encoded(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the module takes them."""
        return arguments

    def _python_problem(self, task_vars: dict[str, Any] | None) -> str | None:
        setup = self._execute_module(
            "ansible.builtin.setup", {"gather_subset": "!all,!min,python"}, task_vars=task_vars
        )
        python = setup.get("ansible_facts", {}).get("ansible_python")
        return _module.python_problem(python["executable"], python["version_info"]) if python else None
