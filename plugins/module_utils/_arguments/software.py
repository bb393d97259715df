"""The arguments of the modules that install a user's file. Private to this collection."""

from __future__ import annotations

from typing import Any

ARGUMENTS: dict[str, Any] = {
    "src": {"type": "str", "no_log": True},
    "checksum": {"type": "str"},
    "upload": {"type": "bool", "default": False},
    "preview": {
        "type": "dict",
        "options": {
            "name": {"type": "str", "required": True},
            "sha256": {"type": "str", "required": True},
            # No secret, but too long for a log.
            "head": {"type": "str", "required": True, "no_log": True},
        },
    },
    "allow_reboot": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}
