"""Tell whether Podman would find the CDI spec. This is the module podman_cdi_info."""

from __future__ import annotations

import os
from typing import Any

from .._node.cdi import previous
from .._node.runtimes import needed, podman

ARGUMENTS: dict[str, Any] = {"spec_dirs": {"type": "list", "elements": "path"}}


def run(params: dict[str, Any], _check: bool) -> dict[str, Any]:
    found = podman.observe(os.path.dirname(previous.completed(params).target))
    if found is None:
        return {"changed": False, "cdi": False, "reason": "Podman is not installed.", "version": None, "spec_dirs": []}
    return {
        "changed": False,
        "cdi": not found.problem,
        "reason": found.problem,
        "version": found.version,
        "spec_dirs": found.spec_dirs,
        **({"warnings": [found.problem], "needed": bool(needed.why_vital("podman"))} if found.problem else {}),
    }
