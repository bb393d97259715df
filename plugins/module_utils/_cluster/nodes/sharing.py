"""Describe how pods share GPUs: by MIG instances, time slicing or MPS."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._core.errors import Refused

GPU = "nvidia.com/gpu"
METHODS = ("none", "time-slicing", "mps")
CONFIG_KEYS = {"mps": "mps", "time-slicing": "timeSlicing"}
MIG_STRATEGIES = ("auto", "none", "single", "mixed")
# MPS serves 48 clients on every GPU from Volta on.
MAX_REPLICAS = {"time-slicing": 1000, "mps": 48}
PART_OF_INSTANCE = re.compile(r"(\d+)c\.(?!\1g)")


@dataclass(frozen=True)
class Sharing:
    method: str = "none"
    replicas: int = 2
    rename: bool = False
    mig_strategy: str = "none"

    def __post_init__(self) -> None:
        if self.on and not 2 <= self.replicas <= MAX_REPLICAS[self.method]:
            raise Refused(f"{self.method} needs 2 to {MAX_REPLICAS[self.method]} replicas, not {self.replicas}.")
        if self.method == "mps" and self.mig_strategy == "mixed":
            raise Refused("NVIDIA's device plugin does not start with MPS and the MIG strategy mixed.")

    @classmethod
    def of_config(cls, config: Mapping[str, Any] | None) -> Sharing | None:
        """Return how a device plugin's config file shares the first resource that it names, if it shares any."""
        for method, key in CONFIG_KEYS.items():
            with contextlib.suppress(LookupError, TypeError, Refused):
                body = (config or {})["sharing"][key]
                return cls(method, body["resources"][0]["replicas"], bool(body.get("renameByDefault")))
        return None

    def wrote(self, config: Mapping[str, Any]) -> bool:
        """Return whether a config file holds nothing but this sharing, for whatever resources."""
        ours, key = self.config([]), CONFIG_KEYS[self.method]
        names = [each.get("name") for each in config["sharing"][key]["resources"]]
        ours["sharing"][key]["resources"] = [{"name": name, "replicas": self.replicas} for name in names]
        return ours == config

    @property
    def settings(self) -> dict[str, Any]:
        """Return the modules' arguments that ask for this."""
        return {"sharing": self.method, "replicas": self.replicas, "rename_shared": self.rename}

    @property
    def on(self) -> bool:
        return self.method != "none"

    def resource(self, profile: str) -> str:
        """Return what pods ask for to get a MIG instance."""
        return f"nvidia.com/mig-{profile.replace('+', '.')}" if self.mig_strategy == "mixed" else GPU

    def config(self, profiles: Sequence[str]) -> dict[str, Any]:
        """Return the device plugin's config file."""
        names = dict.fromkeys([GPU, *sorted(map(self.resource, profiles))])
        body = {
            "renameByDefault": self.rename,
            "resources": [{"name": name, "replicas": self.replicas} for name in names],
        }
        return {"version": "v1", "sharing": {CONFIG_KEYS[self.method]: body}}

    def check_node(self, name: str, profiles: Sequence[str], uniform: bool) -> None:
        """Raise Refused if the plugin could not serve this node, which has GPUs in MIG mode."""
        if self.method == "mps":
            raise Refused(f"MPS does not work on GPUs in MIG mode, which {name} has. Use time-slicing.")
        if self.mig_strategy == "none":
            raise Refused(
                f"{name} has GPUs in MIG mode, and the MIG strategy none would offer them whole, which no pod can use. "
                "Choose single or mixed."
            )
        parts = [profile for profile in profiles if PART_OF_INSTANCE.match(profile)]
        if parts and (self.mig_strategy == "mixed" or not uniform):
            raise Refused(
                "With the MIG strategy mixed, NVIDIA's device plugin has no resource for a part of a GPU instance, "
                f"such as {parts[0]} on {name}, and does not start. Use whole GPU instances, or give every GPU of the "
                "node that one profile and choose single."
            )
        if self.mig_strategy == "single" and not uniform:
            raise Refused(
                f"The MIG strategy single needs every GPU of a node divided into one profile, and {name} is not "
                f"({', '.join(profiles) or 'no instances'}). Choose mixed."
            )
