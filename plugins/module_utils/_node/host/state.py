"""A typed record in /etc/gpu-node: one JSON file with a format number. `records` names them all."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ..._core import files
from ..._core.errors import Failed
from ..._core.plan import Plan
from . import shapes

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FOLDER = "/etc/gpu-node"
FORMAT = 1
T = TypeVar("T")


class DamagedError(Failed):
    """A record cannot be used, and waiting will not change that."""


@dataclass(frozen=True)
class Record(Generic[T]):
    name: str
    content: type[T]
    remedy: str

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.name}.json"

    def renamed(self, name: str) -> Record[T]:
        return replace(self, name=name)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def load(self) -> T | None:
        """Return the content without its format number, or None if there is no record."""
        data = files.read_bytes(self.path)
        if data is None:
            return None
        try:
            value = json.loads(data)
        except (ValueError, RecursionError) as error:
            line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise self.damaged(f"it is not valid JSON{line}" if data.strip() else "it is empty") from None
        if not isinstance(value, dict):
            raise self.damaged("it is not a JSON object")
        found = value.pop("format", None)
        if isinstance(found, bool) or not isinstance(found, int):
            raise self.damaged("it has no format number")
        if found != FORMAT:
            raise DamagedError(
                f"{self.path} has format {found}, and this release reads format {FORMAT}. "
                "Use the release of gpunode.provision that wrote it, or a later one."
            )
        if fault := shapes.fault(value, self.content):
            raise self.damaged(fault)
        return cast(T, value)

    def damaged(self, fault: str) -> DamagedError:
        return DamagedError(
            f"{self.path} is damaged: {fault}. Restore it from a backup, or fix it. If you cannot, {self.remedy}."
        )

    def render(self, value: T | DataclassInstance) -> str:
        members: Any = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
        return json.dumps({"format": FORMAT, **members}, indent=2, sort_keys=True) + "\n"

    def save(self, value: T | DataclassInstance, mode: int | None = None) -> None:
        files.write(self.path, self.render(value).encode(), mode)

    def remove(self) -> None:
        files.remove(self.path)

    def plan_save(self, plan: Plan, value: T | DataclassInstance) -> bool:
        """Add a step that writes the record, with a diff, and return whether it differs."""
        return plan.write(self.path, self.render(value))

    def plan_remove(self, plan: Plan) -> bool:
        """Add a step that removes the record, and return whether there is one."""
        return plan.remove(self.path)
