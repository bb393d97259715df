"""The CDI settings of earlier runs, for a run that leaves them out."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Any

from ..._core import files
from ..._core.errors import GpuError
from ..._core.names import OPERATOR_DRIVER_ROOT
from ..gpu import roots, toolkit
from ..host import records
from . import schema
from .settings import Settings


def recorded() -> Settings | None:
    record = records.CDI.load()
    return Settings.of(record) if record else None


def completed(given: dict[str, Any]) -> Settings:
    """Return the settings of the node's spec. None takes the value on record, and an empty value the default."""
    before = recorded()
    earlier = asdict(before) if before else {"spec_dirs": _of_wrapper()}
    if before and before.driver_root and _is_abandoned(before.driver_root):
        earlier["driver_root"] = None
    values = {**earlier, **{name: value for name, value in given.items() if value is not None}}
    return Settings.of({name: value for name, value in values.items() if value != []})


def driver_root(given: str | None) -> str | None:
    """Return the root to use, or None if it is to be looked for."""
    if given is not None:
        return given or None
    root = (records.CDI.load() or {}).get("driver_root")
    return None if not root or root == roots.find().path or _is_abandoned(root) else root


def wrapper_spec_dirs(given: list[str] | None) -> list[str]:
    """Return the folders for the CDI-mode runtime. It keeps its own as long as they hold the spec."""
    if given is not None:
        return given or list(schema.SPEC_DIRS)
    own, spec = _of_wrapper(), recorded()
    if spec and os.path.realpath(os.path.dirname(spec.target)) not in map(os.path.realpath, own or []):
        return spec.spec_dirs
    return own or list(schema.SPEC_DIRS)


def chosen_spec_dirs() -> list[str] | None:
    """Return the folders on record, unless they are the usual ones."""
    spec = recorded()
    return spec.spec_dirs if spec and spec.spec_dirs != list(schema.SPEC_DIRS) else None


def _is_abandoned(root: str) -> bool:
    """Return whether the driver has moved away. The callers know that the Operator's root is empty now and then."""
    if roots.find(root).library(roots.NVML):
        return False
    return root == OPERATOR_DRIVER_ROOT or bool(roots.find().library(roots.NVML))


def _of_wrapper() -> list[str] | None:
    try:
        config = toolkit.parse_config(files.read_bytes(toolkit.WRAPPER_CONFIG) or b"")
        return [str(folder) for folder in config["nvidia-container-runtime"]["modes"]["cdi"]["spec-dirs"]]
    except (GpuError, KeyError, TypeError):
        return None  # The toolkit's role writes that file anew.
