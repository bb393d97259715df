"""Hold what the user has to hand to the owner of a config."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

from ...._core import yaml_writer


@dataclass(frozen=True)
class Snippet:
    filename: str
    body: str
    instructions: str
    variables: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def content(self) -> str:
        """Return the body under its instructions. TOML and YAML write comments alike."""
        lines = textwrap.wrap(f"Written by gpunode.provision. {self.instructions}", 110, break_on_hyphens=False)
        return "".join(f"# {line}\n" for line in lines) + self.body


def to_yaml(data: dict[str, Any], *, for_ansible: bool = False) -> str:
    """Return YAML with no folded lines, since it is pasted into other files."""
    return yaml_writer.to_yaml(data, for_ansible=for_ansible, width=1 << 16)
