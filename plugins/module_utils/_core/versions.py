"""Version numbers, compared numerically."""

from __future__ import annotations

import re


def key(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def find(text: str) -> str | None:
    """Return the first dotted number in a text."""
    match = re.search(r"(?<![\d.])\d+(?:\.\d+)+", text)
    return match.group() if match else None
