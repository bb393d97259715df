"""What the user asks of a spec."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ..._core.errors import Refused
from . import registry, schema

GENERATORS = ("auto", "nvidia-ctk", "native")
NAME_STRATEGIES = ("index", "type-index", "uuid")
WRITABLE_VERSIONS = schema.VERSIONS[2:]


@dataclass(frozen=True)
class Settings:
    """None means that the value is worked out on the node, each time."""

    path: str | None = None
    generator: str = "auto"
    kind: str = schema.GPU_KIND
    mode: str | None = None
    driver_root: str | None = None
    dev_root: str | None = None
    hook_path: str | None = None
    name_strategies: list[str] = field(default_factory=lambda: ["index", "uuid"])
    cdi_version: str = "0.5.0"
    spec_dirs: list[str] = field(default_factory=lambda: list(schema.SPEC_DIRS))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Settings:
        return cls(**{each.name: values[each.name] for each in fields(cls) if values.get(each.name) not in (None, "")})

    def __post_init__(self) -> None:
        if not schema.KIND.fullmatch(self.kind):
            raise Refused(f"The CDI kind {self.kind!r} is not of the form vendor/class, such as {schema.GPU_KIND}.")
        if not self.name_strategies:
            raise Refused(f"No name strategy is given. Choose from {', '.join(NAME_STRATEGIES)}.")
        if not self.spec_dirs:
            raise Refused("No CDI spec folder is given.")
        for path in (self.path, self.driver_root, self.dev_root, self.hook_path, *self.spec_dirs):
            if path is not None and not os.path.isabs(path):
                raise Refused(f"{path!r} is not an absolute path.")
        if not self.target.endswith(registry.SUFFIXES):
            raise Refused(f"Runtimes would not read {self.target}: a spec's name must end in .yaml or .json.")

    @property
    def target(self) -> str:
        name = "nvidia" if self.kind == schema.GPU_KIND else self.kind.replace("/", "-")
        return self.path or os.path.join(self.spec_dirs[-1], f"{name}.yaml")

    @property
    def management(self) -> bool:
        return self.mode == "management" if self.mode else self.kind == schema.MANAGEMENT_KIND

    @property
    def in_spec_dirs(self) -> bool:
        return os.path.realpath(os.path.dirname(self.target)) in map(os.path.realpath, self.spec_dirs)
