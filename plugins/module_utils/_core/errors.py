"""The errors that reach the user."""

from __future__ import annotations

_suspects: list[str] = []


class NodeError(Exception):
    """A refusal or failure. Its text says what was found, why it matters and what to do."""


class HungError(NodeError):
    """Something did not answer within its time limit."""


def suspect(trouble: str) -> None:
    """Keep a trouble that stops nothing by itself, in case something fails later."""
    if trouble not in _suspects:
        _suspects.append(trouble)


def describe(error: Exception) -> str:
    return "\n".join([str(error), *(f"The cause may be that {trouble}" for trouble in _suspects)])
