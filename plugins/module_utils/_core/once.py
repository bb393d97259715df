"""Make an observation once for all who need it, in a call that changes nothing."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

Observe = TypeVar("Observe", bound=Callable[..., Any])

_kept: dict[object, Any] | None = None


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    """Keep what is `observed` in this block. Outside it, each call observes anew."""
    global _kept
    _kept = {}
    try:
        yield
    finally:
        _kept = None


def forget() -> None:
    """Drop what was kept, since another process may have changed the node."""
    if _kept:
        _kept.clear()


def observed(function: Observe) -> Observe:
    """Mark a function whose result depends only on its positional arguments and on the node."""

    @functools.wraps(function)
    def shared(*arguments: Any) -> Any:
        if _kept is None:
            return function(*arguments)
        if (function, arguments) not in _kept:
            _kept[function, arguments] = function(*arguments)
        return copy.copy(_kept[function, arguments])

    return cast(Observe, shared)
