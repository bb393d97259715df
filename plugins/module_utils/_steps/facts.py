"""Gather the facts. This is the module gpu_facts."""

from __future__ import annotations

from typing import Any

from .._core import once
from .._node.info import facts


@once.sharing()
def run(params: dict[str, Any], _check: bool) -> dict[str, Any]:
    return {"changed": False, "ansible_facts": {"gpu": facts.gather(params["driver_root"], params["timeout"])}}
