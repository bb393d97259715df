"""The arguments of the modules that download. Private to this collection."""

from __future__ import annotations

from typing import Any

ARGUMENTS: dict[str, Any] = {
    "proxy": {"type": "str", "no_log": True},
    "no_proxy": {"type": "list", "elements": "str", "default": []},
}
