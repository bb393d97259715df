"""Configs without their secrets. They are parsed first, so that quoting, line breaks and comments hide nothing."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from typing import Any

from ..._core import secrets, yaml_reader
from ..formats import toml_reader

SECRET_KEY = re.compile(rf"{secrets.NAME}|header|^log-opts$", re.IGNORECASE)
# A string that sets one variable or option, as in `env` and `args`, and an option whose value is the next word.
SETTING = re.compile(rf"((?=[\w.-]*?(?:{secrets.NAME}))[\w.-]{{1,200}}=)(.+)", re.IGNORECASE | re.DOTALL)
OPTION = re.compile(rf"(?=[\w-]*?(?:{secrets.NAME}))-[\w-]{{1,200}}", re.IGNORECASE)


def parse(content: bytes, *, is_toml: bool) -> Any:
    return toml_reader.parse(content, "It") if is_toml else yaml_reader.load(content, strict=True, typed=True)


def without_secrets(value: Any, known: set[str], *, secret: bool = False, depth: int = 0) -> Any:
    """Adds what it removes to `known`."""
    if depth > yaml_reader.MAX_DEPTH:
        return secrets.REMOVED
    if isinstance(value, dict):
        return {
            str(key): without_secrets(each, known, secret=secret or _is_secret(key, value), depth=depth + 1)
            for key, each in value.items()
        }
    if isinstance(value, list):
        after_option = [False, *(isinstance(each, str) and bool(OPTION.fullmatch(each)) for each in value)]
        return [
            without_secrets(each, known, secret=secret or is_its_value, depth=depth + 1)
            for each, is_its_value in zip(value, after_option)
        ]
    if secret and value != "" and not isinstance(value, bool):
        _remember(str(value), known)
        return secrets.REMOVED
    if isinstance(value, (int, float, type(None))):
        return value
    if setting := SETTING.fullmatch(str(value)):
        _remember(setting[2], known)
        return setting[1] + secrets.REMOVED
    known.update(secrets.of_urls(str(value)))
    return str(value)


def _is_secret(key: Any, mapping: dict[Any, Any]) -> bool:
    """Return whether this key has a secret. In a pair of `name` and `value`, the name tells."""
    name = mapping.get("name") if key == "value" else key
    return isinstance(name, str) and bool(SECRET_KEY.search(name))


def keys_only(content: bytes, known: set[str]) -> str:
    """Return only the keys of a file that does not parse, where any value might be a secret."""
    lines = []
    text = re.sub(secrets.ASSIGNMENT, _first_line, content.decode(errors="replace"))
    for line in text.splitlines():
        kept = re.match(
            r"""\s*(?:\[[^\]]{1,300}\]\]?\s*$|["']?[A-Za-z_][\w.-]{0,40}["']?(?=\s*[=:]\s*[\["'{]|\s+= |: ))""", line
        )
        lines.append(kept[0].rstrip() if kept else "")
        if SECRET_KEY.search(lines[-1]):
            _remember(line[len(lines[-1]) :].strip(" \t=:,\"'"), known)
    return "\n".join(lines) + "\n"


def _first_line(assignment: re.Match[str]) -> str:
    """Return a secret's assignment with its further lines emptied, since they could pass for keys."""
    return assignment[0].partition("\n")[0] + "\n" * assignment[0].count("\n")


def scrubbed(value: Any, known: set[str]) -> Any:
    if isinstance(value, dict):
        return {secrets.scrub(key, known): scrubbed(each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [scrubbed(each, known) for each in value]
    return secrets.scrub(value, known) if isinstance(value, str) else value


def _remember(value: str, known: set[str]) -> None:
    # A log may have it in quotes, with escapes.
    forms = [value, json.dumps(value, ensure_ascii=False)[1:-1]]
    with contextlib.suppress(ValueError):
        forms.append(base64.b64decode(value, validate=True).decode().partition(":")[2])
    known.update(form for form in forms if len(form) >= secrets.SHORTEST)
