"""What every module shares: unpack the delivered libraries, call the core, report. Private to this collection."""

from __future__ import annotations

import atexit
import base64
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from ._core.errors import GpuError, Refused, describe
from ._discreet import DiscreetModule

# The module _launcher leaves the zip here, already on the import path. Otherwise it comes as an argument.
DELIVERED: list[bytes] = []


def run(
    argument_spec: dict[str, Any],
    work: Callable[[dict[str, Any], bool], dict[str, Any]],
) -> None:
    """Call `work(params, check_mode)` and exit with its result. `params["bundle"]` is the gpu-node zip, as bytes."""
    module = DiscreetModule(
        argument_spec={**argument_spec, "bundle": {"type": "str", "no_log": True}}, supports_check_mode=True
    )
    if not DELIVERED and not module.params["bundle"]:
        module.fail_json(msg="The collection's action plugin did not run, so the node lacks the module's libraries.")
    bundle = DELIVERED[0] if DELIVERED else _make_importable(base64.b64decode(module.params["bundle"]))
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
        module.fail_json(**result)
    module.exit_json(**result)


def _make_importable(bundle: bytes) -> bytes:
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
    return bundle
