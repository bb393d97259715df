"""What the CDI library accepts as a spec."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..._core import versions
from ..._core.errors import Refused

Spec = dict[str, Any]

GPU_KIND = "nvidia.com/gpu"
MANAGEMENT_KIND = "management.nvidia.com/gpu"
# The device that NVIDIA's runtime looks up for NVIDIA_VISIBLE_DEVICES=none.
NO_GPU = "none"
SPEC_DIRS = ("/etc/cdi", "/var/run/cdi")
VERSIONS = ("0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0", "0.8.0", "1.0.0", "1.1.0")
KIND = re.compile(r"[a-z]([\w.-]*[a-z0-9])?/[a-z]([\w.-]*[a-z0-9])?", re.ASCII | re.IGNORECASE)
DEVICE_NAME = re.compile(r"[a-z0-9]([\w.:-]*[a-z0-9])?", re.ASCII | re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"\+?(0o?[0-7]{1,11}|0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,18})(?:\.0*)?")
HOOK_NAMES = ("prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop")

EDITS = {
    "env": [str],
    "deviceNodes": [
        {
            **dict.fromkeys(("path", "hostPath", "type", "permissions"), str),
            **dict.fromkeys(("major", "minor", "fileMode", "uid", "gid"), int),
        }
    ],
    "netDevices": [dict],
    "hooks": [{"hookName": str, "path": str, "args": [str], "env": [str], "timeout": int}],
    "mounts": [{"hostPath": str, "containerPath": str, "options": [str], "type": str}],
    "intelRdt": dict,
    "additionalGids": [int],
}
SHAPE = {
    "cdiVersion": str,
    "kind": str,
    "annotations": dict,
    "devices": [{"name": str, "annotations": dict, "containerEdits": EDITS}],
    "containerEdits": EDITS,
}
REQUIRED = {"deviceNodes": ("path",), "hooks": ("hookName", "path"), "mounts": ("hostPath", "containerPath")}


class TooNewError(Refused):
    """The spec's format is newer than its reader."""


def validate(data: Any, newest: str = VERSIONS[-1]) -> Spec:
    """Return the spec with canonical keys and typed values. An error's text completes "it cannot be loaded: ..."."""
    if not isinstance(data, dict):
        raise Refused("it is empty" if data is None else "it is not a mapping")
    declared = next((str(value).lstrip("v") for key, value in data.items() if key.lower() == "cdiversion"), "")
    if re.fullmatch(r"\d{1,9}(\.\d{1,9}){2}", declared) and versions.key(declared) > versions.key(newest):
        raise TooNewError(f"it has cdiVersion {declared}, and the runtime reads up to {newest}")
    spec: Spec = _typed(data, SHAPE, "the spec")
    if declared not in VERSIONS:
        raise Refused(f"cdiVersion {declared!r} is not one of {', '.join(VERSIONS)}")
    if not KIND.fullmatch(spec.get("kind", "")):
        raise Refused(f"kind {spec.get('kind', '')!r} is not of the form vendor/class")
    _check_devices(spec.get("devices", []))
    for edits in all_edits(spec):
        _check_edits(edits)
    needed = required_version(spec)
    if versions.key(needed) > versions.key(declared):
        raise Refused(f"it declares cdiVersion {declared}, and its content needs {needed}")
    return spec


def all_edits(spec: Spec) -> Iterator[dict[str, Any]]:
    yield spec.get("containerEdits", {})
    yield from (device.get("containerEdits", {}) for device in spec["devices"])


def entries(spec: Spec, key: str) -> list[Any]:
    """Return one list of the container edits, joined over the whole spec."""
    return [entry for edits in all_edits(spec) for entry in edits.get(key, [])]


def required_version(spec: Spec) -> str:
    devices = spec["devices"]
    needs = {
        "1.1.0": entries(spec, "netDevices"),
        "0.7.0": entries(spec, "additionalGids") or entries(spec, "intelRdt"),
        "0.6.0": any(part.get("annotations") for part in (spec, *devices)) or "." in spec["kind"].partition("/")[2],
        "0.5.0": any(device["name"][0].isdigit() for device in devices)
        or any(node.get("hostPath") for node in entries(spec, "deviceNodes")),
        "0.4.0": any(mount.get("type") for mount in entries(spec, "mounts")),
    }
    return next((version for version, needed in needs.items() if needed), VERSIONS[0])


def _typed(value: Any, shape: Any, where: str) -> Any:
    if isinstance(shape, list) and isinstance(value, list):
        return [_typed(item, shape[0], where) for item in value]
    if isinstance(shape, dict) and isinstance(value, dict):
        # Go's decoder ignores the case of field names.
        names = {name.lower(): name for name in shape}
        unknown = [key for key in value if key.lower() not in names]
        if unknown:
            raise Refused(f"{where} has the unknown field {unknown[0]!r}")
        given = ((names[key.lower()], item) for key, item in value.items() if item is not None)
        return {name: _typed(item, shape[name], name) for name, item in given}
    if shape is str and isinstance(value, (str, int, float)):
        return str(value)
    if shape is int and (whole := WHOLE_NUMBER.fullmatch(str(value).replace("_", ""))):
        return int(re.sub(r"^0(?=[0-7])", "0o", whole[1]), 0)
    if shape is dict and isinstance(value, dict):
        return value
    raise Refused(f"{where} holds a value of the wrong type")


def _check_devices(devices: list[dict[str, Any]]) -> None:
    if not devices:
        raise Refused("it has no devices")
    seen = set()
    for device in devices:
        name = device.get("name", "")
        if not DEVICE_NAME.fullmatch(name):
            raise Refused(f"{name!r} is not a valid device name")
        if name in seen:
            raise Refused(f"it defines the device {name!r} twice")
        if not any(device.get("containerEdits", {}).values()):
            raise Refused(f"the device {name!r} has no container edits")
        seen.add(name)


def _check_edits(edits: dict[str, Any]) -> None:
    for key, fields in REQUIRED.items():
        for field in fields:
            if not all(entry.get(field) for entry in edits.get(key, [])):
                raise Refused(f"an entry of {key} has no {field}")
    if any(variable.find("=") < 1 for variable in edits.get("env", [])):
        raise Refused("an entry of env is not NAME=value")
    for hook in edits.get("hooks", []):
        if hook["hookName"] not in HOOK_NAMES:
            raise Refused(f"{hook['hookName']!r} is not a hook name")
