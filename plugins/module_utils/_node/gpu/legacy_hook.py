"""Find the running containers that a reload of systemd would cut off from their GPUs.

NVIDIA's legacy hook grants devices behind runc's back. Under the systemd cgroup driver a reload writes the device
rules anew from what runc declared, and the grant is gone.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
from typing import Any

from ..._core import consent, files
from . import nodes, usage

BUNDLES = (
    "/run/containerd/io.containerd.runtime.v2.task/*/*",
    "/run/*/containerd/io.containerd.runtime.v2.task/*/*",
    "/run/docker/containerd/daemon/io.containerd.runtime.v2.task/*/*",
    "/run/containers/storage/*-containers/*/userdata",
)
LEGACY_HOOKS = ("nvidia-container-runtime-hook", "nvidia-container-toolkit")


def refuse_reload(cause: str, allow_disruption: bool) -> None:
    """Raise Refused if a reload would harm a container without consent. `cause` is the work that reloads systemd."""
    if not allow_disruption and (exposed := containers()):
        consent.require_disruption(
            allow_disruption,
            f"{cause} reloads systemd, which would take the GPUs from containers that got them through NVIDIA's "
            f"legacy hook: {usage.listing(exposed)}.",
        )


def containers() -> list[str]:
    found = []
    for bundle in sorted(path for pattern in BUNDLES for path in glob.glob(pattern)):
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            if is_exposed(json.loads(files.peek(f"{bundle}/config.json"))):
                found.append(os.path.basename(bundle.removesuffix("/userdata"))[:12])
    return found


def is_exposed(config: dict[str, Any]) -> bool:
    """Return whether a container with this OCI config would lose its GPUs."""
    linux, hooks = config["linux"], [hook for stage in config.get("hooks", {}).values() for hook in stage]
    variables = dict(variable.partition("=")[::2] for variable in config["process"].get("env", []))
    by_mount = any("nvidia-container-devices" in mount["destination"] for mount in config.get("mounts", []))
    return (
        linux.get("cgroupsPath", "").count(":") == 2
        and any(os.path.basename(hook["path"]) in LEGACY_HOOKS for hook in hooks)
        and (by_mount or variables.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none"))
        and not any(device["path"] == nodes.CONTROL for device in linux.get("devices", []))
    )
