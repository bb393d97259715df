"""Find one named config in a file of mig-parted or vgpu-device-manager, which may be wrapped in a ConfigMap."""

from __future__ import annotations

from typing import Any

from ..._core import yaml_reader
from ..._core.errors import GpuError, Refused
from .request_values import check_keys, shown

SECTIONS = {"mig-configs": "mig-parted", "vgpu-configs": "vgpu-device-manager"}
MAX_NAMES_SHOWN = 60
# The key of a ConfigMap that the GPU Operator reads.
KEY = "config.yaml"


def select(text: str, section: str, name: str | None) -> tuple[str, list[Any]]:
    """Return the name and the items of a config. The others are not checked, as they may be for other machines."""
    configs = _configs(text, section)
    name = (name or "").strip()
    if not name and (len(configs) == 1 or "default" in configs):
        name = "default" if "default" in configs else next(iter(configs))
    matches = [name] if name in configs else [known for known in configs if known.lower() == name.lower()]
    if len(matches) != 1:
        problem = f"it has no config named {shown(name)}" if name else "it has several configs, so name one"
        raise Refused(f"{problem}. Its configs are: {_listed(list(configs), name)}")
    found = configs[matches[0]]
    if not isinstance(found, list) or not found:
        raise Refused(f"the config {matches[0]} must be a list of at least one entry")
    return matches[0], found


def _configs(text: str, section: str) -> dict[str, Any]:
    specs = [
        spec for outer in yaml_reader.documents(text) for spec in _unwrapped(outer, section) if isinstance(spec, dict)
    ]
    ours = [spec for spec in specs if section in spec]
    if not ours:
        others = [tool for key, tool in SECTIONS.items() if any(key in spec for spec in specs)]
        hint = f"It is a file of {others[0]}" if others else f"Give a file of {SECTIONS[section]}, or its ConfigMap"
        raise Refused(f"it has no {section}. {hint}")
    if len(ours) > 1:
        raise Refused(f"it has {section} {len(ours)} times. Keep one of them")
    spec = ours[0]
    check_keys(spec, ("version", section))
    if spec.get("version") != "v1":
        raise Refused(f"its version must be v1, not {shown(spec.get('version'))}")
    if not isinstance(spec[section], dict) or not spec[section]:
        raise Refused(f"{section} must map at least one name to a list of entries")
    return dict(spec[section])


def _unwrapped(outer: Any, section: str) -> list[Any]:
    if not isinstance(outer, dict):
        return []
    if outer.get("kind") in ("List", "ConfigMapList") and isinstance(outer.get("items"), list):
        return [spec for item in outer["items"] for spec in _unwrapped(item, section)]
    if outer.get("kind") != "ConfigMap" or not isinstance(outer.get("data"), dict):
        return [outer]
    texts = {
        key: text
        for key, text in outer["data"].items()
        if isinstance(text, str) and any(known in text for known in SECTIONS)
    }
    specs: list[Any] = []
    for key in [KEY] if section in texts.get(KEY, "") else texts:
        try:
            specs += yaml_reader.documents(texts[key])
        except GpuError as error:
            raise Refused(f"{key} in its ConfigMap: {error}") from None
    return specs


def _listed(names: list[str], wanted: str) -> str:
    """List the configs. NVIDIA's default file has hundreds, so those that begin like the wanted one come first."""
    if len(names) <= MAX_NAMES_SHOWN:
        return ", ".join(names)
    start = wanted.lower().split("-")[0]
    ordered = sorted(names, key=lambda name: not name.lower().startswith(start))
    return f"{', '.join(ordered[:MAX_NAMES_SHOWN])} and {len(names) - MAX_NAMES_SHOWN} more"
