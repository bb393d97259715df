"""A diagnosis for people."""

from __future__ import annotations

import textwrap
from typing import Any

from ..._core.finding import ERROR

WIDTH = 110


def summary(diagnosis: dict[str, Any]) -> str:
    errors = [each for each in diagnosis["findings"] if each["severity"] == ERROR]
    if errors:
        return f"{errors[0]['id']}: {errors[0]['message']}"
    if diagnosis["unchecked"]:
        return f"No fault was found, but not checked: {', '.join(each['check'] for each in diagnosis['unchecked'])}."
    return f"Healthy: {len(diagnosis['checked'])} checks found no error."


def lines(diagnosis: dict[str, Any]) -> list[str]:
    found = []
    for each in diagnosis["findings"]:
        found += _wrapped(f"{each['severity'].upper()} {each['id']} ({each['layer']}): ", each["message"], "  ")
        for evidence in each["evidence"]:
            found += _wrapped("  - ", evidence)
        # Not folded, so that the command can be copied.
        found.append(f"  Fix: {each['fix']}")
        for consequence in each["consequences"]:
            found += _wrapped("  Follows: ", f"{consequence['id']}: {consequence['message']}")
    reasons: dict[str, list[str]] = {}
    for each in diagnosis["unchecked"]:
        reasons.setdefault(each["reason"], []).append(each["check"])
    for reason, names in reasons.items():
        found += _wrapped("NOT CHECKED ", f"{', '.join(names)}: {reason}", "  ")
    return [*found, summary(diagnosis)] if diagnosis["healthy"] else found


def _wrapped(start: str, text: str, indent: str | None = None) -> list[str]:
    further = " " * len(start) if indent is None else indent
    return textwrap.wrap(start + text, WIDTH, subsequent_indent=further, break_long_words=False, break_on_hyphens=False)
