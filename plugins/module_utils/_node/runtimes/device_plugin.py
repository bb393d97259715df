"""Find the NVIDIA device plugin on this node, through the container runtime and kubelet's checkpoint."""

from __future__ import annotations

import base64
import contextlib
import glob
import json
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._core import commands, files, yaml_reader
from ..._core.errors import Failed, GpuError
from ..gpu import toolkit
from ..host import processes
from . import plugin_settings
from .containerd import effective
from .plugin_settings import PluginSettings
from .pod_runtime import PodRuntime

CHECKPOINT = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
CRIO_BUNDLES = "/run/containers/storage/*-containers/*/userdata/config.json"
RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-")
# The annotations of a container's OCI spec, as containerd and CRI-O name them.
POD = ("io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name")
IMAGE = ("io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName")
MAX_LINKS = 8


@dataclass(frozen=True)
class Plugin:
    pod: str
    settings: PluginSettings
    has_sys_admin: bool

    def under_strictness(self, runtime: PodRuntime) -> str | None:
        """Return why the plugin does not work on a node with strict allocation."""
        if self.settings.bypasses_toolkit:
            return None
        by_cdi = runtime.native_cdi or bool(runtime.plugin_annotations)
        works = {"cdi-cri": runtime.native_cdi, "cdi-annotations": by_cdi}
        works["volume-mounts"] = toolkit.switch(toolkit.ACCEPT_MOUNTS)
        strategies = self.settings.strategies
        if self.settings.tells_strategy and "envvar" in strategies and not any(map(works.get, strategies)):
            return plugin_settings.USES_ENVVAR
        return None if self.has_sys_admin else plugin_settings.LACKS_SYS_ADMIN


def find(runtime: PodRuntime) -> list[Plugin]:
    """Return one for each pod. A container that has ended counts, since a plugin without GPUs keeps ending."""
    specs = _of_crio() if runtime.name == "crio" else _of_containerd()
    return list({plugin.pod: plugin for plugin in map(from_spec, specs) if plugin}.values())


def _of_crio() -> Iterator[dict[str, Any]]:
    for path in sorted(glob.glob(CRIO_BUNDLES)):
        # CRI-O may be writing or removing it.
        with contextlib.suppress(ValueError):
            yield json.loads(files.peek(path))


def _of_containerd() -> Iterator[dict[str, Any]]:
    containerd = effective.observe_for_pods(ask_daemon=False)
    if not (containerd and containerd.running and containerd.ctr):
        return
    ctr = [*containerd.ctr, f"--address={containerd.address}", "--namespace=k8s.io", "containers"]
    either = [f'{field}~="{plugin_settings.NAMES.pattern}"' for field in ("image", 'labels."io.kubernetes.pod.name"')]
    for name in commands.run([*ctr, "list", "--quiet", *either], timeout=30).out.split():
        # kubelet may have removed it since.
        with contextlib.suppress(ValueError):
            yield json.loads(commands.run([*ctr, "info", "--spec", name], timeout=30, check=False).out)


def from_spec(spec: dict[str, Any]) -> Plugin | None:
    """Return the plugin that an OCI spec describes, or None if it describes another container."""
    process, annotations = spec.get("process", {}), spec.get("annotations", {})
    mounts = {posixpath.normpath(each["destination"]): each.get("source", "") for each in spec.get("mounts", [])}
    pod, image = (next(filter(None, map(annotations.get, keys)), "") for keys in (POD, IMAGE))
    command = process.get("args", [])
    registers = any(map(plugin_settings.is_kubelets_folder, mounts))
    if not (registers and plugin_settings.is_for_gpus([image], [pod, *command[:1]])):
        return None
    variables = dict(each.partition("=")[::2] for each in process.get("env", []))
    container = {"command": command, "env": [{"name": name, "value": value} for name, value in variables.items()]}
    config = _config(plugin_settings.stated(container, "CONFIG_FILE"), mounts)
    privileged = "CAP_SYS_ADMIN" in (process.get("capabilities", {}).get("bounding") or [])
    return Plugin(pod, PluginSettings(container, config), privileged)


def _config(path: str | None, mounts: dict[str, str]) -> dict[str, Any] | None:
    """Read a container's file through its mounts. NVIDIA's sidecar links it to a file in another mount."""
    for _link in range(MAX_LINKS):
        folder = max((each for each in mounts if f"{path}/".startswith(f"{each}/")), key=len, default=None)
        if path is None or folder is None:
            return None
        on_host = mounts[folder] + path[len(folder) :]
        if not os.path.islink(on_host) or not os.path.isabs(target := os.readlink(on_host)):
            try:
                content = files.read_bytes(on_host)
                config = None if content is None else yaml_reader.load(content) or {}
            except GpuError:
                return None
            return config if isinstance(config, dict) else None
        if target == os.devnull:
            return {}
        path = posixpath.normpath(target)
    return None


def _checkpoint() -> dict[str, Any]:
    try:
        return dict(json.loads(files.read_bytes(CHECKPOINT) or b"{}").get("Data", {}))
    except (ValueError, AttributeError, TypeError) as error:
        raise Failed(f"kubelet's checkpoint {CHECKPOINT} cannot be read: {error}.") from error


def is_registered() -> bool:
    """Return whether kubelet knows of GPUs. It forgets them 5 minutes after their plugin has left."""
    known = _checkpoint().get("RegisteredDevices") or {}
    return any(name.startswith(RESOURCES) and devices for name, devices in known.items())


def pods_served_by_variable() -> list[str]:
    """Return the UIDs of running pods that were given their GPU by nothing but NVIDIA_VISIBLE_DEVICES."""
    entries = (
        each for each in _checkpoint().get("PodDeviceEntries") or [] if each["ResourceName"].startswith(RESOURCES)
    )
    pods = {each["PodUID"] for each in entries if _is_by_variable(base64.b64decode(each["AllocResp"] or ""))}
    groups = "".join(files.peek(f"/proc/{each.pid}/cgroup") for each in processes.running()) if pods else ""
    # The systemd cgroup driver writes a UID with underscores.
    return sorted(uid for uid in pods if uid in groups or uid.replace("-", "_") in groups)


def _is_by_variable(answer: bytes) -> bool:
    """Judge the plugin's answer to kubelet, which is a protobuf message whose strings are plain."""
    by_cdi = b"/gpu=" in answer and b"nvidia.cdi.k8s.io/" not in answer
    return b"NVIDIA_VISIBLE_DEVICES" in answer and not by_cdi and b"/nvidia-container-devices" not in answer
