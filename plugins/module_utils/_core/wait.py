"""Wait with a deadline."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def attempts(seconds: float, interval: float = 0.5, slowest: float = 0) -> Iterator[float]:
    """Yield the seconds that are left, at once and after each pause of `interval`. No pause outlasts the deadline.

    With `slowest`, the pause grows to a tenth of the time waited, up to that many seconds.
    """
    deadline = time.monotonic() + seconds
    while True:
        yield max(deadline - time.monotonic(), 0)
        left = deadline - time.monotonic()
        if left <= 0:
            return
        time.sleep(min(max(interval, min((seconds - left) / 10, slowest)), left))


def until(probe: Callable[[], T], seconds: float, interval: float = 0.5) -> T:
    """Return the first true answer of `probe`, or its last answer once the time is up."""
    for _left in attempts(seconds, interval):
        if answer := probe():
            break
    return answer


def until_clear(probe: Callable[[], T], seconds: float, interval: float = 0.5) -> T:
    """Wait for `probe` to report no obstacle. Return its last answer, which is false unless the time ran out."""
    for _left in attempts(seconds, interval):
        if not (obstacle := probe()):
            break
    return obstacle
