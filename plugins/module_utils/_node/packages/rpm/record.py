"""The record `rpm` has what finishing, or undoing, our work with rpm has to know. It goes once it is empty."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from ...host import records

# Packages of a transaction that has not ended; keys that we imported, as REPOSITORY:FINGERPRINT; files that we
# created for locks; products that we registered; and edited settings on their way to a package of another name.
Subject = Literal["unfinished", "keys", "lock_files", "products", "moving"]


def get(subject: Subject) -> set[str]:
    return set((records.RPM.load() or {}).get(subject, []))


def put(subject: Subject, values: Iterable[str]) -> None:
    before = records.RPM.load() or {}
    record = before.copy()
    record[subject] = sorted(set(values))
    if not record[subject]:
        del record[subject]
    if not record:
        records.RPM.remove()
    elif record != before:
        records.RPM.save(record)


def add(subject: Subject, *values: str) -> None:
    put(subject, get(subject).union(values))


def drop(subject: Subject, *values: str) -> None:
    put(subject, get(subject).difference(values))
