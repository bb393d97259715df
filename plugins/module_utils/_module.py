"""What every module shares: unpack the delivered libraries, call the core, report. Private to this collection."""

from __future__ import annotations

import atexit
import base64
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ._core.errors import GpuError, Refused, describe
from ._discreet import DiscreetModule
from ._node.host import program_file

PYTHON_FLOOR = (3, 9)

if TYPE_CHECKING:
    # Python 3.8 cannot evaluate this, and has to get as far as the message about its age.
    Work = Callable[[dict[str, Any], bool], dict[str, Any]]


def run(argument_spec: dict[str, Any], work: Work) -> None:
    """Call `work(params, check_mode)` and exit with its result. `params["bundle"]` is the delivered zip, as bytes."""
    finish(start(argument_spec), work)


def start(argument_spec: dict[str, Any]) -> DiscreetModule:
    module = DiscreetModule(
        argument_spec={**argument_spec, "bundle": {"type": "str", "no_log": True}}, supports_check_mode=True
    )
    problem = python_problem(sys.executable, sys.version_info)
    if problem:
        module.fail_json(msg=problem, refused=True, python_too_old=True)
    if not module.params["bundle"]:
        module.fail_json(msg="The collection's action plugin did not run, so the node lacks the module's libraries.")
    return module


def finish(module: DiscreetModule, work: Work) -> None:
    bundle = base64.b64decode(module.params["bundle"])
    _make_importable(program_file.compiled(bundle) or bundle)
    try:
        result = work({**module.params, "bundle": bundle}, module.check_mode)
    except (GpuError, OSError) as error:
        module.fail_json(msg=describe(error), refused=isinstance(error, Refused))
    except Exception as error:
        module.fail_for_bug(error)
        raise
    for warning in result.pop("warnings", []):
        module.warn(module.hide(warning))
    if not module._diff:
        result.pop("diff", None)
    if result.pop("failed", False):
        module.fail_json(**{"refused": False, **result})
    module.exit_json(**result)


def delivered(step: str, *arguments: Any) -> Work:
    """Return the work of a file in `_steps`, taken from the delivered program. Its `run` also gets the `arguments`.

    A module that imports the core has Ansible pack it, and the node compile it at each call. The program is sent
    anyway, and a node that has it installed has its bytecode too.
    """

    def work(params: dict[str, Any], check: bool) -> dict[str, Any]:
        errors = importlib.import_module("gpu_node._core.errors")
        try:
            return dict(importlib.import_module(f"gpu_node._steps.{step}").run(params, check, *arguments))
        except (errors.GpuError, OSError) as error:
            return {"failed": True, "msg": errors.describe(error), "refused": isinstance(error, errors.Refused)}

    return work


def python_problem(executable: str, version: Sequence[Any]) -> str | None:
    """Return what to tell the user if this Python is too old."""
    if tuple(version[:2]) >= PYTHON_FLOOR:
        return None
    return (
        f"{executable} is Python {version[0]}.{version[1]}.{version[2]}, and gpunode.provision needs 3.9 or later. "
        "Install one and set ansible_python_interpreter."
    )


def _make_importable(bundle: bytes) -> None:
    """Put the zip on the import path from memory, which leaves no file on the node."""
    if not hasattr(os, "memfd_create"):
        # A controller that is not Linux, running one of the cluster's modules.
        descriptor, path = tempfile.mkstemp(suffix=".zip")
        atexit.register(os.unlink, path)
    else:
        descriptor = os.memfd_create("gpu-node")
        path = f"/proc/self/fd/{descriptor}"
    with os.fdopen(descriptor, "wb", closefd=False) as stream:
        stream.write(bundle)
    sys.path.insert(0, path)
