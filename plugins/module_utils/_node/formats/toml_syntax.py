"""Read and render the TOML of the runtimes."""

from __future__ import annotations

from typing import Any

from .tables import Path
from .toml_reader import parse

__all__ = ["BOM", "dotted", "parse", "render"]

BOM = b"\xef\xbb\xbf"


def dotted(path: Path) -> str:
    import tomlkit

    return ".".join(tomlkit.key(key).as_string() for key in path)


def render(value: Any) -> str:
    """Return a value as TOML on one line."""
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{dotted((key,))} = {render(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(render, value))}]"
    return str(tomlkit.item(value).as_string())
