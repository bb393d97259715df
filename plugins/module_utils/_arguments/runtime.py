"""Arguments that docker_runtime and crio_runtime share. Private to this collection."""

from __future__ import annotations

from typing import Any

from .._node.runtimes.request import DEFAULT_HANDLERS

SHARED: dict[str, Any] = {
    "handlers": {
        "type": "list",
        "elements": "dict",
        "default": [{"name": name, "binary": binary} for name, binary in DEFAULT_HANDLERS.items()],
        "options": {"name": {"type": "str", "required": True}, "binary": {"type": "str", "required": True}},
    },
    "spec_dirs": {"type": "list", "elements": "path"},
    "restart": {"type": "bool", "default": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "take_over": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
    "required": {"type": "bool", "default": True},
}
