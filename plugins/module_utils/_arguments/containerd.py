"""Arguments of the modules that give a containerd its handlers. Private to this collection."""

from __future__ import annotations

from typing import Any

from .._node.runtimes.request import DEFAULT_HANDLERS

HANDLERS: dict[str, Any] = {
    "handlers": {
        "type": "list",
        "elements": "dict",
        "default": [{"name": name, "binary": binary} for name, binary in DEFAULT_HANDLERS.items()],
        "options": {
            "name": {"type": "str", "required": True},
            "binary": {"type": "str"},
            "container_annotations": {"type": "list", "elements": "str"},
        },
    },
    "enable_cdi": {"type": "bool"},
    "spec_dirs": {"type": "list", "elements": "path"},
    "default_handler": {"type": "str"},
    "take_over": {"type": "bool", "default": False},
}
