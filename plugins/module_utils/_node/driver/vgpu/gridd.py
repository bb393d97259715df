"""Read and edit gridd.conf, the settings of the guest's licensing daemon, which has lines of Name=value."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import Any, Optional

from ...._core.errors import Refused

Settings = dict[str, Optional[str]]
"""None removes a setting."""

FEATURE_TYPE, TOKEN_PATH = "FeatureType", "ClientConfigTokenPath"
FEATURE_TYPES = {"0": "unlicensed", "1": "vGPU", "2": "RTX Virtual Workstation", "4": "Virtual Compute Server"}
SPELLINGS = {
    name.lower(): name
    for name in (FEATURE_TYPE, TOKEN_PATH, "EnableUI", "LicenseInterval", "LingerInterval", "ProxyServerAddress")
}
LINE = re.compile(r"\ufeff?[ \t]*(\w+)[ \t]*=(.*)", re.DOTALL)


def parse(given: Mapping[Any, Any], feature_type: object) -> Settings:
    wanted: dict[str, tuple[str, str | None]] = {}
    for name, value in [*given.items(), *([] if feature_type in (None, "") else [(FEATURE_TYPE, feature_type)])]:
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII):
            raise Refused(f"{name!r} is not the name of a setting in gridd.conf, such as LingerInterval.")
        text = None if value is None else str(value).upper() if isinstance(value, bool) else str(value).strip()
        if isinstance(value, (dict, list)) or not (text or "").isprintable():
            raise Refused(f"The value of {name} for gridd.conf must be one line of text, a number or a boolean.")
        if wanted.setdefault(name.lower(), (SPELLINGS.get(name.lower(), name), text))[1] != text:
            raise Refused(f"{name} for gridd.conf is given twice, with different values.")
    settings = dict(wanted.values())
    if settings.get(FEATURE_TYPE) not in (None, *FEATURE_TYPES):
        valid = ", ".join(f"{number} ({meaning})" for number, meaning in FEATURE_TYPES.items())
        raise Refused(f"The feature type {settings[FEATURE_TYPE]!r} is none of {valid}.")
    return settings


def get(content: bytes, name: str) -> str | None:
    matches = (LINE.fullmatch(line) for line in _lines(content))
    return next(
        (match[2].strip() for match in reversed(list(matches)) if match and match[1].lower() == name.lower()), None
    )


def edit(content: bytes, wanted: Settings) -> bytes:
    """Return the file with these settings. Every other line stays as it is, byte for byte."""
    newline = "\r\n" if b"\r\n" in content else "\n"
    names, lines, seen = {name.lower(): name for name in wanted}, [], set()
    for line in _lines(content):
        match = LINE.fullmatch(line)
        name = names.get(match[1].lower()) if match else None
        if match is None or name is None or (match[1], match[2].strip()) == (name, wanted[name]):
            lines.append(line)
        elif wanted[name] is not None:
            lines.append(f"{line[: match.start(1)].strip()}{name}={wanted[name]}{line[len(line.rstrip(newline)) :]}")
        seen.add(name)
    added = [f"{name}={value}{newline}" for name, value in wanted.items() if name not in seen and value is not None]
    if added and lines and not lines[-1].endswith("\n"):
        lines.append(newline)
    return "".join(lines + added).encode(errors="surrogateescape")


def _lines(content: bytes) -> list[str]:
    return io.StringIO(content.decode(errors="surrogateescape"), newline="").readlines()
