"""/etc/gpu-node/rpm.json: what finishing, or undoing, our work with rpm has to know. It goes once it is empty."""

from __future__ import annotations

from collections.abc import Iterable

from ...._core import files
from ...host import state

NAME = "rpm"
# Packages of a transaction that has not ended; keys that we imported, as REPOSITORY:FINGERPRINT; files that we
# created for locks; products that we registered; and edited settings on their way to a package of another name.
UNFINISHED, KEYS, LOCK_FILES, PRODUCTS, MOVING = "unfinished", "keys", "lock_files", "products", "moving"


def get(subject: str) -> set[str]:
    return set(state.load(NAME).get(subject, []))


def put(subject: str, values: Iterable[str]) -> None:
    before = state.load(NAME)
    record = {key: value for key, value in {**before, subject: sorted(set(values))}.items() if value}
    if not record:
        files.remove(state.path(NAME))
    elif record != before:
        state.save(NAME, record)


def add(subject: str, *values: str) -> None:
    put(subject, get(subject).union(values))


def drop(subject: str, *values: str) -> None:
    put(subject, get(subject).difference(values))
