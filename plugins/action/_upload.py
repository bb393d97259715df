"""Run a module that takes a driver's file, and upload a file of the controller as far as the node asks for it.

A node that has the driver asks for nothing. Otherwise it first judges a preview of the file, and asks for all of it
only if it is about to install it. Uploads go to Ansible's temporary folder, which is removed after the task.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._core.errors import GpuError
from ..module_utils._node.driver.file import source
from . import _deliver


class ActionModule(_deliver.ActionModule):
    def call(self, arguments: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
        options = self.files_of(arguments)
        local = {name: path for name, each in options.items() if (path := _take_local_path(each))}
        if local and self._in_background:
            raise AnsibleActionFail("An async task cannot upload a file. Give a URL, or a path on the node.")
        # An upgrade must know before it begins that each file is there.
        for name in local if "files" in arguments else ():
            options[name]["src"] = self._send_preview(name, local[name])
        while True:
            result = super().call(arguments, task_vars)
            if "needs_preview" in result:
                name = result["needs_preview"]
                options[name]["src"] = self._send_preview(name, local[name])
            elif "needs_files" in result:
                for name in result["needs_files"]:
                    options[name].update(src=self._send_file(name, local.pop(name)), remote_src=True)
            else:
                return result

    def files_of(self, arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Return the options of each file by its name. Changing them changes the arguments."""
        # The upgrade takes several named files. The other modules have the options of one among their own.
        if not self._task.action.endswith("_gpu_upgrade"):
            return {source.ONLY_FILE: arguments}
        arguments["files"] = [dict(each) for each in arguments.get("files", [])]
        return {each["name"]: each for each in arguments["files"]}

    def _send_preview(self, name: str, given: str) -> str:
        """Upload the checksum and the first bytes of a file, and return their path on the node."""
        try:
            preview = source.read(self._locate(given))
        except GpuError as error:
            raise AnsibleActionFail(str(error)) from None
        target = self._temporary_path(f"{name}.preview")
        self._transfer_data(target, json.dumps(preview.encode()))
        self._fixup_perms2((self._connection._shell.tmpdir, target))
        return target

    def _send_file(self, name: str, given: str) -> str:
        """Upload a file, and return its path on the node."""
        target = self._temporary_path(f"{name}.upload")
        self._transfer_file(self._locate(given), target)
        self._fixup_perms2((self._connection._shell.tmpdir, target))
        return target

    def _temporary_path(self, name: str) -> str:
        return os.path.join(self._connection._shell.tmpdir or self._make_tmp_path(), name)

    def _locate(self, given: str) -> str:
        """Look where ansible.builtin.copy does, and then in the working folder, as our playbooks are not the user's."""
        path = os.path.expanduser(given)
        with contextlib.suppress(AnsibleError):
            path = self._find_needle("files", path)
        if not os.path.isfile(path):
            raise AnsibleActionFail(
                f"{given} is not on the controller, beside the playbook or in {os.getcwd()}. "
                "For a driver's file on the node, set its remote_src variable."
            )
        return os.path.abspath(path)


def _take_local_path(options: dict[str, Any]) -> str | None:
    """Remove and return `src` if it is on the controller. Only for such a file does `remote_src` stay false."""
    src, remote = str(options.get("src") or "").strip(), options.pop("remote_src", None)
    try:
        if remote is None or boolean(remote) or not src or source.is_url(src):
            return None
    except TypeError as error:
        raise AnsibleActionFail(f"remote_src must be true or false, not {remote!r}.") from error
    options.update(src=None, remote_src=False)
    return src
