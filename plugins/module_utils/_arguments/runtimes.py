"""The arguments that doc_fragments/_runtimes.py describes."""

from __future__ import annotations

from typing import Any

from .._node.runtimes.request import DEFAULT_HANDLERS

CONTAINERD: dict[str, Any] = {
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
DOCKER_AND_CRIO: dict[str, Any] = {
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
