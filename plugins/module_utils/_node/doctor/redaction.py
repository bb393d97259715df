"""Configs without their secrets. They are parsed first, so that quoting, line breaks and comments hide nothing."""

from __future__ import annotations

import base64
import contextlib
import re
from typing import Any

from ..host import secrets, yaml_reader
from ..runtimes.containerd import syntax

SECRET_KEY = re.compile(rf"{secrets.NAME}|header|^log-opts$", re.IGNORECASE)
# Looking for a shorter value in other files would remove ordinary words.
SHORTEST = 6


def parse(content: bytes, *, is_toml: bool) -> Any:
    return syntax.parse(content, "It") if is_toml else yaml_reader.load(content, strict=True, typed=True)


def without_secrets(value: Any, known: set[str], *, secret: bool = False, depth: int = 0) -> Any:
    """Adds what it removes to `known`."""
    if depth > yaml_reader.MAX_DEPTH:
        return secrets.REMOVED
    if isinstance(value, dict):
        return {
            str(key): without_secrets(each, known, secret=secret or bool(SECRET_KEY.search(str(key))), depth=depth + 1)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [without_secrets(each, known, secret=secret, depth=depth + 1) for each in value]
    if secret and value != "" and not isinstance(value, bool):
        _remember(str(value), known)
        return secrets.REMOVED
    for password in re.findall(r"://[^\s/:]*:([^\s/]+)@", str(value)):
        _remember(password, known)
    return value if isinstance(value, (int, float, type(None))) else str(value)


def keys_only(content: bytes, known: set[str]) -> str:
    """Of a file that does not parse, and where any value might therefore be a secret: the keys, line by line."""
    lines = []
    for line in content.decode(errors="replace").splitlines():
        kept = re.match(
            r"""\s*(?:\[[^\]]{1,300}\]\]?\s*$|["']?[A-Za-z_][\w.-]{0,40}["']?(?=\s*[=:]\s*[\["'{]|\s+= |: ))""", line
        )
        lines.append(kept[0].rstrip() if kept else "")
        if SECRET_KEY.search(lines[-1]):
            _remember(line[len(lines[-1]) :].strip(" \t=:,\"'"), known)
    return "\n".join(lines) + "\n"


def scrubbed(value: Any, known: set[str]) -> Any:
    if isinstance(value, dict):
        return {secrets.scrub(key, known): scrubbed(each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [scrubbed(each, known) for each in value]
    return secrets.scrub(value, known) if isinstance(value, str) else value


def _remember(value: str, known: set[str]) -> None:
    forms = [value]
    with contextlib.suppress(ValueError):
        forms.append(base64.b64decode(value, validate=True).decode().partition(":")[2])
    known.update(form for form in forms if len(form) >= SHORTEST)
