"""The arguments that doc_fragments/_node.py describes."""

from __future__ import annotations

from typing import Any

from .._node.cdi import settings

CDI: dict[str, Any] = {
    "path": {"type": "path"},
    "generator": {"type": "str", "choices": list(settings.GENERATORS)},
    "driver_root": {"type": "path"},
    "dev_root": {"type": "path"},
    "hook_path": {"type": "path"},
    "name_strategies": {"type": "list", "elements": "str", "choices": list(settings.NAME_STRATEGIES)},
    "cdi_version": {"type": "str", "choices": list(settings.WRITABLE_VERSIONS)},
    "spec_dirs": {"type": "list", "elements": "path"},
}
LAYOUT: dict[str, dict[str, Any]] = {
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
