"""nvidia-container-runtime-hook, which dockerd adds for --gpus, and the nvidia-container-cli that it becomes.

It works behind runc's back: it mounts the driver in the container's namespace, and opens its device cgroup.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

from . import Failure, config, device_cgroup, generate, hooks, log, runtime

CLONE_NEWNS, MS_BIND = 0x20000, 4096
NOT_LEGACY = (
    "invoking the NVIDIA Container Runtime Hook directly (e.g. specifying the docker --gpus flag) is not supported. "
    "Please use the NVIDIA Container Runtime (e.g. specify the --runtime=nvidia flag) instead"
)


def main(release, arguments):
    if arguments[:1] in (["--version"], ["-version"]):
        return release.announce("NVIDIA Container Runtime Hook")
    path, arguments = (arguments[1], arguments[2:]) if arguments[:1] == ["-config"] else (None, arguments)
    if arguments[:1] != ["prestart"]:
        return 0 if arguments[:1] in (["poststart"], ["poststop"]) else 2
    state, settings = json.load(sys.stdin), config.load(release, path)
    bundle = json.loads(Path(state["bundle"], "config.json").read_text())
    names = runtime.requests(settings, bundle)
    if not names:
        return 0
    unchecked = settings.get("nvidia-container-runtime-hook.skip-mode-detection")
    if settings[f"{config.RUNTIME}.mode"] not in ("auto", "legacy") and not unchecked:
        raise Failure(NOT_LEGACY)
    log.quiet = True
    options = generate.Options(driver_root=settings.get(config.ROOT) or "/", device_ids=tuple(names))
    spec = generate.Generator(release, options).spec()
    edits = generate.merge([spec["containerEdits"], *(device["containerEdits"] for device in spec["devices"])])
    nodes = [node for node in edits["deviceNodes"] if node["path"].startswith("/dev/nvidia")]
    if not settings.get("nvidia-container-cli.no-cgroups"):
        device_cgroup.allow(state["pid"], [(node["major"], node.get("minor", 0)) for node in nodes])
    files = {mount["containerPath"]: mount["hostPath"] for mount in edits["mounts"]}
    files.update({node["path"]: node.get("hostPath", node["path"]) for node in nodes})
    root = Path(state["bundle"], bundle["root"]["path"])
    _mount(state["pid"], root, files)
    folders = sorted({os.path.dirname(path) for path in files if ".so." in path})
    hooks.update_ldcache(root, folders, "/sbin/ldconfig", creates_cache=True)
    return 0


def _mount(pid, root, files):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), CLONE_NEWNS):
        raise Failure(f"namespace association failed: {os.strerror(ctypes.get_errno())}")
    for path, source in files.items():
        target = (root / path.lstrip("/")).resolve()
        if not target.is_relative_to(root.resolve()):
            raise Failure(f"mount error: {path} leads out of the container")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir(exist_ok=True) if os.path.isdir(source) else target.touch()
        if libc.mount(os.fsencode(source), os.fsencode(target), None, MS_BIND, None):
            raise Failure(f"mount error: {path}: {os.strerror(ctypes.get_errno())}")
