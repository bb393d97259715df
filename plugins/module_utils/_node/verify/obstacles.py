"""The reasons for not trying a runtime that can be somebody's choice. Any other GpuError is a fault of it."""

from __future__ import annotations

from ..._core.errors import Failed


class IdleError(Failed):
    """It was stopped or lacks its client, so nothing shows that its set-up is wrong."""


class NoHandlerError(Failed):
    """The running daemon lacks a handler, which a restart may give it."""


class PendingError(IdleError, NoHandlerError):
    """Its files have the handlers, and it has not been restarted since."""
