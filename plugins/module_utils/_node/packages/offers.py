"""Find out what a node can install once one of our repositories is added."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from . import managers
from .base import Offers
from .repository import Repository

T = TypeVar("T")


def _unlisted(repository: Repository | None) -> Repository | None:
    return None if repository is None or managers.sources().listed_by_others(repository) else repository


def preflight(repository: Repository | None, check: Callable[[Offers], T]) -> T | None:
    """Let `check` refuse before any change, given the offers of that repository alone, and return its answer.

    It is not called for a repository that somebody else has listed.
    """
    if ours := _unlisted(repository):
        with managers.sources().preview(ours) as offers:
            return check(offers)
    return None


def details(repository: Repository | None) -> list[str]:
    """Return a line for --diff, if the repository has yet to be added. A URL's query may be a signature."""
    ours = _unlisted(repository)
    if ours is None or managers.sources().entry(ours.name)[0] == ours.url:
        return []
    key = f"the key {ours.fingerprint}" if ours.fingerprint else f"the key in {ours.key_url.partition('?')[0]}"
    return [f"add the repository {ours.url.partition('?')[0]}, signed by {key}"]


@contextlib.contextmanager
def of_every_source(repository: Repository | None) -> Iterator[Offers]:
    """Yield the offers of the node's sources and that repository, with no change to the node. This is slow."""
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


def update_and_install(names: Sequence[str]) -> None:
    managers.native().update()
    managers.native().install(names)
