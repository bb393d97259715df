"""The arguments that cdi_spec and gpu_node share. Private to this collection."""

from __future__ import annotations

from typing import Any

from .._node.cdi import settings

ARGUMENTS: dict[str, Any] = {
    "path": {"type": "path"},
    "generator": {"type": "str", "choices": list(settings.GENERATORS)},
    "driver_root": {"type": "path"},
    "dev_root": {"type": "path"},
    "hook_path": {"type": "path"},
    "name_strategies": {"type": "list", "elements": "str", "choices": list(settings.NAME_STRATEGIES)},
    "cdi_version": {"type": "str", "choices": list(settings.WRITABLE_VERSIONS)},
    "spec_dirs": {"type": "list", "elements": "path"},
}
