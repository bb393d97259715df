"""What a node can install once one of our repositories is added."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from . import managers
from .base import Offers
from .repository import Repository


def _unlisted(repository: Repository | None) -> Repository | None:
    return None if repository is None or managers.sources().listed_by_others(repository) else repository


def look_ahead(repository: Repository | None, look: Callable[[Offers], object]) -> None:
    """Let `look` refuse before any change, from that repository alone."""
    if ours := _unlisted(repository):
        with managers.sources().preview(ours) as offers:
            look(offers)


@contextlib.contextmanager
def of_every_source(repository: Repository | None) -> Iterator[Offers]:
    """Slower than `look_ahead`, and also with no change to the node."""
    with managers.native().fresh() as own:
        if ours := _unlisted(repository):
            with managers.sources().preview(ours) as more:
                yield lambda name: list(dict.fromkeys(more(name) + own(name)))
        else:
            yield own


def update_with(repository: Repository | None) -> None:
    if repository:
        managers.sources().add(repository)
    managers.native().update()
