"""Applies CDI container edits to an OCI runtime spec."""

import os
import stat

from . import Failure


def apply(oci, edits):
    process, linux = oci.setdefault("process", {}), oci.setdefault("linux", {})
    for variable in edits.get("env") or []:
        prefix = variable.partition("=")[0] + "="
        process["env"] = [*(old for old in process.get("env", []) if not old.startswith(prefix)), variable]
    for node in edits.get("deviceNodes") or []:
        device = _device(node)
        linux["devices"] = [*(old for old in linux.get("devices", []) if old["path"] != device["path"]), device]
        rule = {"allow": True, **{key: device[key] for key in ("type", "major", "minor")}}
        rules = linux.setdefault("resources", {}).setdefault("devices", [])
        rules.append({**rule, "access": node.get("permissions") or "rwm"})
    for mount in edits.get("mounts") or []:
        new = {"destination": mount["containerPath"], "source": mount["hostPath"]}
        new.update({key: mount[key] for key in ("type", "options") if key in mount})
        mounts = [*(old for old in oci.get("mounts", []) if old["destination"] != new["destination"]), new]
        oci["mounts"] = sorted(mounts, key=lambda entry: os.path.normpath(entry["destination"]).count("/"))
    for hook in edits.get("hooks") or []:
        new = {key: int(value) if key == "timeout" else value for key, value in hook.items() if key != "hookName"}
        oci.setdefault("hooks", {}).setdefault(hook["hookName"], []).append(new)
    for group in map(int, edits.get("additionalGids") or []):
        groups = process.setdefault("user", {}).setdefault("additionalGids", [])
        if group and group not in groups:
            groups.append(group)


def _device(node):
    """A recorded major is believed, even when the node on the host now has another."""
    device = {"path": node["path"], "type": node.get("type"), "major": 0, "minor": 0}
    device.update({key: int(node[key]) for key in ("major", "minor", "fileMode", "uid", "gid") if key in node})
    if device["type"] and device["major"]:
        return device
    source = node.get("hostPath") or node["path"]
    try:
        status = os.stat(source)
    except OSError as error:
        raise Failure(f'failed to stat CDI host device "{source}": {error.strerror.lower()}') from error
    if not (stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)):
        raise Failure(f'failed to stat CDI host device "{source}": not a device node')
    device["type"] = "c" if stat.S_ISCHR(status.st_mode) else "b"
    device.setdefault("fileMode", stat.S_IMODE(status.st_mode))
    if not device["major"]:
        device.update(major=os.major(status.st_rdev), minor=os.minor(status.st_rdev))
    return device
