"""Run a module of this collection with the libraries it needs. meta/runtime.yml routes every module here."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase

from ..plugin_utils import _bundle, _launch

# These are run ad hoc, and neither install nor start gpu-node, so they get only the libraries they import.
FEWER_LIBRARIES = {"gpu_facts": ("pynvml",), "cdi_info": ("yaml",)}


class ActionModule(ActionBase):
    _supports_async = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        module = self._task.action.rpartition(".")[2]
        libraries = FEWER_LIBRARIES.get(module, tuple(_bundle.LIBRARIES))
        # Ansible makes this folder for each run, and removes it afterwards.
        folder = Path(constants.DEFAULT_LOCAL_TMP, "gpunode_bundles")  # type: ignore[attr-defined]
        bundle = _bundle.once(folder / "-".join(("program", *libraries)), lambda: _bundle.build(libraries))
        arguments = {name: value for name, value in self._task.args.items() if name != "bundle"}
        if _launch.is_suitable(arguments, task_vars):
            module, arguments = "_launcher", _launch.call(folder, module, arguments, bundle)
        else:
            arguments["bundle"] = base64.b64encode(bundle).decode()
        background = bool(self._task.async_val) and not self._connection.has_native_async
        result.update(
            self._execute_module(
                module_name=f"gpunode.provision.{module}",
                module_args=arguments,
                task_vars=task_vars,
                wrap_async=background,
            )
        )
        if not background:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return result
