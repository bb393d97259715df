#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

# This file is Python 3.6, so that it can tell such a node what it needs.
import sys

# Before any other import: Python puts the working folder, or this file's, first on the path.
if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]

DOCUMENTATION = r"""
module: _launcher
short_description: Run a module of this collection from zips in memory
version_added: 0.3.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Private to this collection, whose action plugin calls it. Do not use it in a task.
  - Ansible sends this module as it is, so nothing is packed for each module, and the node's bytecode can be used.
"""

import atexit
import binascii
import io
import json
import os
from importlib import import_module
from typing import Any, NoReturn

# Ansible puts the arguments here. JSON never has three quotes in a row.
CALL = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
PYTHON_FLOOR = (3, 9)
PLUGINS = "ansible_collections.gpunode.provision.plugins"


def as_file(content: bytes) -> str:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("gpu-node")
        path = f"/proc/self/fd/{descriptor}"
    else:
        descriptor, path = import_module("tempfile").mkstemp(suffix=".zip")
        atexit.register(os.unlink, path)
    with os.fdopen(descriptor, "wb", closefd=False) as stream:
        stream.write(content)
    return path


def launch(call: "dict[str, Any]") -> None:
    name = call["name"]
    bundle, *others = (binascii.a2b_base64(text) for text in call["zips"])
    sys.path[:0] = [as_file(content) for content in (bundle, *others)]
    import_module("gpu_node")  # From here on, imports use the node's bytecode.
    settings = {key: value for key, value in call.items() if key.startswith("_ansible_")}
    arguments = {**call["arguments"], **settings, "_ansible_module_name": f"gpunode.provision.{name}"}
    # AnsibleModule reads its arguments from standard input when nothing else gives them.
    sys.argv = [name]
    sys.stdin = io.TextIOWrapper(io.BytesIO(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()))
    import_module(f"{PLUGINS}.module_utils._module").DELIVERED.append(bundle)
    exec(compile(call["source"], f"{name}.py", "exec"), {"__name__": "__main__", "__package__": f"{PLUGINS}.modules"})


def fail(message: str, **more: str) -> NoReturn:
    print(json.dumps({"failed": True, "msg": message, **more}))
    sys.exit(1)


def main() -> None:
    if sys.version_info < PYTHON_FLOOR:
        fail(
            f"{sys.executable} is Python {sys.version.split()[0]}, and gpunode.provision needs 3.9 or later. "
            "Install one and set ansible_python_interpreter."
        )
    try:
        launch(json.loads(CALL))
    except Exception as error:
        fail(f"Module failed: {type(error).__name__}: {error}", exception=import_module("traceback").format_exc())


if __name__ == "__main__":
    main()
