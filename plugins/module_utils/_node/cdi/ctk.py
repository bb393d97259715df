"""A spec from nvidia-ctk, made portable and complete."""

from __future__ import annotations

import json
import os
import re

from ..._core import commands, system, versions
from ..._core.errors import Failed, GpuError, Refused
from ..gpu import driver_files, kmod, toolkit
from ..gpu.driver_files import File
from ..gpu.roots import DriverRoot
from . import document, native, schema
from .schema import Spec
from .settings import Settings

TIMEOUT = 60


def generate(settings: Settings, root: DriverRoot, dev_root: str, version: str, devices: dict[str, list[str]]) -> Spec:
    """Return the spec that nvidia-ctk makes. `devices` gives the nodes that each device name must have."""
    spec = _run(settings, root, dev_root)
    # Releases before 1.18 also offer a GPU in MIG mode as a whole device.
    spec["devices"] = [device for device in spec["devices"] if device["name"] in devices]
    if not settings.management:
        _check_devices(spec, devices)
    for edits in schema.all_edits(spec):
        if "deviceNodes" in edits:
            edits["deviceNodes"] = [_path_only(node) for node in edits["deviceNodes"]]
        if versions.key(settings.cdi_version) < (0, 7):
            edits.pop("additionalGids", None)
    _add_overlooked_libraries(spec, root, version)
    if not driver_files.has_mps_folder(root):
        _drop_mps_folder(spec)
    return spec


def _run(settings: Settings, root: DriverRoot, dev_root: str) -> Spec:
    program = toolkit.ctk()
    if program is None:
        raise Refused("nvidia-ctk is not installed. Install the container toolkit, or use the native generator.")
    vendor, _slash, device_class = settings.kind.partition("/")
    argv = [program, "cdi", "generate", "--format=json", f"--vendor={vendor}", f"--class={device_class}"]
    argv += [f"--mode={'management' if settings.management else 'nvml'}"]
    argv += [f"--driver-root={root.path}", f"--dev-root={dev_root}"]
    argv += [f"--device-name-strategy={strategy}" for strategy in dict.fromkeys(settings.name_strategies)]
    # Its default is in /usr/bin, where a toolkit that was not installed from packages has nothing.
    beside = os.path.join(os.path.dirname(program), "nvidia-cdi-hook")
    hook = settings.hook_path or (beside if system.IS_COS else None)
    argv += [f"--nvidia-cdi-hook-path={hook}"] if hook else []
    kmod.refuse_if_stuck()
    # It looks for the driver's programs on PATH, which must not differ between a play and a boot.
    result = commands.run(argv, timeout=TIMEOUT, check=False, env={"PATH": commands.SYSTEM_PATH})
    if result.code:
        reasons = re.findall(r'level=(?:error|fatal) msg="(.*)"', result.err)
        raise Failed(f"nvidia-ctk could not generate a spec: {reasons[-1] if reasons else result.reason}.")
    try:
        # Each boot comes here, and the reader of YAML is slow.
        is_json = result.out.startswith("{")
        return schema.validate(json.loads(result.out) if is_json else document.parse(result.out.encode()))
    except (GpuError, ValueError) as error:
        raise Failed(f"nvidia-ctk printed a spec that cannot be loaded: {error}.") from error


def _check_devices(spec: Spec, devices: dict[str, list[str]]) -> None:
    """nvidia-ctk leaves out a node that does not exist, and still exits 0."""
    given = {
        device["name"]: {node["path"] for node in device["containerEdits"].get("deviceNodes", [])}
        for device in spec["devices"]
    }
    for name, paths in devices.items():
        lacking = [path for path in paths if path.startswith("/dev/nvidia") and path not in given.get(name, ())]
        if lacking:
            raise Failed(f"nvidia-ctk left {', '.join(lacking)} out of the device {name}.")


def _path_only(node: dict[str, str]) -> dict[str, str]:
    """The runtime then reads the numbers at each container start, so a changed major cannot go stale."""
    moved = node.get("hostPath", node["path"]) != node["path"]
    return {"path": node["path"], **({"hostPath": node["hostPath"]} if moved else {})}


def _drop_mps_folder(spec: Spec) -> None:
    """nvidia-ctk mounts any file of that name, or link to one."""
    edits = spec["containerEdits"]
    edits["mounts"] = [mount for mount in edits["mounts"] if mount["containerPath"] != driver_files.MPS_FOLDER]


def _add_overlooked_libraries(spec: Spec, root: DriverRoot, version: str) -> None:
    """Releases before 1.20 miss the libraries that Debian keeps one folder above libcuda."""
    mounts = spec.setdefault("containerEdits", {}).setdefault("mounts", [])
    mounted = {os.path.basename(mount["hostPath"]) for mount in mounts}
    if f"libcuda.so.{version}" in mounted:
        mounts += [
            native.mount(root, File(path, path), native.READ_ONLY)
            for path in driver_files.libraries(root, version, graphics=False)
            if path.endswith(version) and os.path.basename(path) not in mounted
        ]
