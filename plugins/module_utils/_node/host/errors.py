"""The errors that reach the user."""

from __future__ import annotations


class NodeError(Exception):
    """A refusal or failure. Its text says what was found, why it matters and what to do."""


class HungError(NodeError):
    """Something did not answer within its time limit."""
