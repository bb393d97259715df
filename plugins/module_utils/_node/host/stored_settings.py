"""Settings that last from one run to the next, where the node's own files cannot tell them.

A run that leaves one out gets the value on record. Consent, passwords and tokens never belong here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._core.plan import Plan
from .state import Record

Values = dict[str, Any]
EMPTY: tuple[object, ...] = ("", [], {})


@dataclass(frozen=True)
class StoredSettings:
    record: Record[Any]
    defaults: Mapping[str, Any]

    def load(self) -> Values | None:
        """Return the settings on record, or None if there is no record."""
        record = self.record.load()
        return record["settings"] if record else None

    def complete(self, given: Mapping[str, Any], observe: Callable[[], Values] = dict) -> Values:
        """Return every setting. None takes the earlier value, and an empty value takes the default.

        `observe` reads the earlier values from a node that has no record.
        """
        stored = self.load()
        earlier = observe() if stored is None else stored
        values = {name: earlier.get(name) if given.get(name) is None else given[name] for name in self.defaults}
        return {name: self.defaults[name] if value in (None, *EMPTY) else value for name, value in values.items()}

    def chosen(self, values: Mapping[str, Any]) -> Values:
        """Return those that differ from their defaults. Only they are recorded, so a release can change a default."""
        return {name: values[name] for name, default in self.defaults.items() if values[name] != default}

    def plan(self, values: Mapping[str, Any]) -> Plan:
        """The path of a private mirror may be a secret, so the record is root's alone and has no diff."""
        result = Plan()
        result.write(self.record.path, self.record.render({"settings": self.chosen(values)}).encode(), 0o600)
        return result

    def plan_forget(self) -> Plan:
        result = Plan()
        self.record.plan_remove(result)
        return result
