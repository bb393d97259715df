"""The kind under which NVIDIA's runtime, in CDI mode, looks for a bare GPU id."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from ..._core import files
from ..gpu import toolkit
from . import schema

RUNTIME = "nvidia-container-runtime"


def config_of(binary: str) -> str:
    """Return the path of a runtime's config. The GPU Operator keeps the config beside its binaries."""
    for script in toolkit.HOMES:
        if os.path.realpath(binary) == os.path.realpath(script):
            return toolkit.config_of(script)
    beside = os.path.join(os.path.dirname(binary), ".config", RUNTIME, "config.toml")
    return beside if os.path.isabs(binary) and os.path.exists(beside) else toolkit.CONFIG


def setting(path: str, *keys: str) -> Any:
    value: Any = toolkit.parse_config(files.read_bytes(path) or b"", path)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def of(binary: str) -> str | None:
    """Return the kind, or None unless that binary works in CDI mode."""
    path = config_of(binary)
    if not (binary.endswith(".cdi") or setting(path, RUNTIME, "mode") == "cdi"):
        return None
    return str(setting(path, RUNTIME, "modes", "cdi", "default-kind") or schema.GPU_KIND)


def names(kind: str, devices: Iterable[str]) -> set[str]:
    """Return the names of one kind among qualified names, except the one that stands for no GPU."""
    return {each.partition("=")[2] for each in devices if each.startswith(f"{kind}=")} - {schema.NO_GPU}
