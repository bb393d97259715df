"""Compare paths with their links resolved, since a daemon may report them that way."""

from __future__ import annotations

import os
from typing import Any


def real(value: Any) -> Any:
    """Return a path, or a list or mapping of paths, with links resolved. Anything else stays as it is."""
    if isinstance(value, dict):
        return {key: real(item) for key, item in value.items()}
    if isinstance(value, list):
        return [real(item) for item in value]
    if isinstance(value, str) and os.path.isabs(value) and "\0" not in value:
        return os.path.realpath(value)
    return value


def same(first: Any, second: Any) -> bool:
    return bool(real(first) == real(second))
