"""Read the arguments of the _gpu_upgrade module."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..._core.errors import Refused
from ..driver import installed, settings
from ..driver.file.delivery import Delivery, is_given
from ..driver.request import Wanted
from ..kernel import module_params
from . import journal
from .outage import Terms

ROLLBACK = "rollback"


@dataclass(frozen=True)
class Request(Terms):
    wanted: Wanted
    module_params: module_params.Wanted
    files: dict[str, dict[str, Any]] = field(repr=False)
    target: str | None
    force: bool
    repartitions: bool
    allocator: str | None
    """This is what the run names to hand out the GPUs in Kubernetes."""
    moves_from: str | None
    """This is what does that now, if it is another."""
    own_verification: bool | None
    """It is none where the variable is left out."""
    accept: bool | None
    """Likewise."""
    handlers: list[str]
    """The verification goes through these, and through `runtimes`."""
    runtimes: list[str] | None
    require_rollback: bool
    stored_settings: dict[str, Any] = field(default_factory=dict, repr=False)
    """These are the driver's settings that later runs take over."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> Request:
        if values["timeout"] < 1:
            raise Refused("nvidia_upgrade_drain_timeout must be a number of seconds, from 1 on.")
        given = {each["name"]: each for each in values["files"] if is_given(each)}
        runfile = given.get(installed.DATA_CENTER.name, {})
        values = settings.of_driver(
            {**values, "src": runfile.get("src"), "remote_src": runfile.get("remote_src", True)}
        )
        made: dict[str, Any] = {
            "wanted": Wanted.of(values),
            "stored_settings": {name: values[name] for name in settings.DRIVER.defaults},
            "module_params": module_params.Wanted.of(values["module_params"], values["module_file"]),
            "files": given,
        }
        return cls(**{each.name: {**values, **made}[each.name] for each in fields(cls)})

    def delivery(self, kind: installed.Kind, *, old: bool = False) -> Delivery | None:
        values = self.files.get(ROLLBACK if old else kind.name)
        if values is None:
            return None
        named = replace(kind, variables="nvidia_upgrade_rollback") if old else kind
        found = Delivery.of(named, values)
        return found and replace(found, path=journal.file_path("old" if old else "new"))
