"""Describe a node for the summary of a run. This is the module _gpu_overview."""

from __future__ import annotations

from typing import Any

from .._node.info import overview


def run(_params: dict[str, Any], _check: bool) -> dict[str, Any]:
    return {"changed": False, "node": overview.describe()}
