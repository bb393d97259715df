"""Bind GPUs to VFIO. This is the module vfio."""

from __future__ import annotations

from typing import Any

from .._node.workloads import passthrough

ARGUMENTS: dict[str, Any] = {
    "gpus": {"type": "list", "elements": "raw"},
    "default_all": {"type": "bool", "default": False},
    "leave_nvswitches": {"type": "bool"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "exclusive": {"type": "bool", "default": False},
    "persist": {"type": "bool", "default": True},
    "allow_transient": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}

run = passthrough.run
