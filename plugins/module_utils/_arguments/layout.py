"""The arguments of the mig and vgpu modules. Private to this collection."""

from __future__ import annotations

from typing import Any

ARGUMENTS: dict[str, dict[str, Any]] = {
    "layout": {"type": "raw"},
    "config": {"type": "str"},
    "config_name": {"type": "str"},
    "persist": {"type": "bool", "default": True},
    "take_over": {"type": "bool", "default": False},
    "allow_reboot": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
    "allow_transient": {"type": "bool", "default": False},
    "after_drain": {"type": "bool", "default": False},
    "after_switch": {"type": "bool", "default": False},
}
