"""The errors that reach the user. Any other exception is a bug, and is shown with its traceback."""

from __future__ import annotations

_suspects: list[str] = []


class GpuError(Exception):
    """This is caught and never raised. Its text says what was found, why it matters and what to do."""


class Refused(GpuError):
    """The request is impossible, unsafe or lacks consent, and nothing was changed."""


class Failed(GpuError):
    """Something that should have worked did not, such as a command, a daemon or a GPU. Changes may have been made."""


class HungError(Failed):
    """Something did not answer within its time limit."""


class ChildCrashed(Exception):
    """A child process met a bug. The text ends with the child's traceback."""


def suspect(trouble: str) -> None:
    """Keep a trouble that stops nothing by itself, in case something fails later."""
    if trouble not in _suspects:
        _suspects.append(trouble)


def describe(error: Exception) -> str:
    return "\n".join([str(error), *(f"The cause may be that {trouble}" for trouble in _suspects)])
