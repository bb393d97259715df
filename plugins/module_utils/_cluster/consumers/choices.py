"""The settings that an output folder was last given, so that a run which leaves one out changes no file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._core import files
from ..._core.errors import GpuError
from . import folder, offers

FILE = "settings.json"
FORMAT = 1


@dataclass(frozen=True)
class Choices:
    device_plugin: str | None = None
    resource_names: dict[str, str] = field(default_factory=dict)
    slurm_names: dict[str, str] = field(default_factory=dict)
    """By host."""

    def updated(self, params: dict[str, Any]) -> Choices:
        """None keeps a setting, and an empty value takes it back."""
        given = {entry["host"]: entry["slurm_name"] for entry in params["nodes"] if entry.get("slurm_name") is not None}
        found = replace(self, slurm_names={host: name for host, name in {**self.slurm_names, **given}.items() if name})
        if params["device_plugin"] is not None:
            found = replace(found, device_plugin=None if params["device_plugin"] == "auto" else params["device_plugin"])
        if params["resource_names"] is not None:
            found = replace(found, resource_names=offers.parse_names(params["resource_names"]))
        return found

    def render(self) -> str:
        return json.dumps({"note": folder.MARK, "format": FORMAT, **asdict(self)}, indent=2) + "\n"


def load(root: str) -> Choices:
    path = f"{root}/{FILE}"
    data = files.read_bytes(path)
    if data is None:
        return Choices()
    try:
        stored = json.loads(data)
        found = Choices(stored["device_plugin"], offers.parse_names(stored["resource_names"]), stored["slurm_names"])
        names_are_text = all(isinstance(name, str) for name in found.slurm_names.values())
        if stored["format"] == FORMAT and found.device_plugin in (None, "operator", "kubevirt") and names_are_text:
            return found
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, GpuError):
        pass
    raise GpuError(f"{path} is not a record of format {FORMAT}. Move it away, and run again with all your settings.")
