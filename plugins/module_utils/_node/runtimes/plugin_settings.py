"""Recognise a device plugin, and tell how it passes GPUs to pods. Nodes and clusters share these pure functions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._core.errors import Refused

NAMES = re.compile(r"nvidia.*device-plugin|gpu-device-plugin|hami")
# Plugins for other devices, also from NVIDIA, and those for virtual machines.
OTHERS = re.compile(r"\b(efa|sriov|rdma|mellanox|network|rocm|amd|amdgpu|intel|neuron|ascend|sandbox|kubevirt|mock)\b")
GKES_PROGRAM = "nvidia-gpu-device-plugin"
CDI_PREFIX = "cdi.k8s.io/"
STRATEGIES = ("auto", "cdi-cri", "cdi-annotations", "envvar", "volume-mounts")
# Where a config file has the settings that a flag or a variable outranks.
CONFIG_KEYS = {
    "MIG_STRATEGY": ("flags", "migStrategy"),
    "DEVICE_LIST_STRATEGY": ("flags", "plugin", "deviceListStrategy"),
    "CDI_ANNOTATION_PREFIX": ("flags", "plugin", "cdiAnnotationPrefix"),
    "NVIDIA_CDI_HOOK_PATH": ("flags", "plugin", "nvidiaCTKPath"),
}
USES_ENVVAR = "uses envvar, which strict allocation makes a node ignore, so its pods get no GPU"
LACKS_SYS_ADMIN = (
    "lacks CAP_SYS_ADMIN, so under strict allocation it gets no GPU itself when its pod next starts, and offers none"
)
NEEDED_VALUES = (
    "the deviceListStrategy cdi-cri, cdi-annotations or volume-mounts, the runtimeClassName nvidia-cdi, and SYS_ADMIN "
    "among the capabilities of its securityContext"
)
OPT_OUT = "set gpu_strict_allocation=false, which lets a pod with an NVIDIA runtime class take any GPU"


def refuse_strict_envvar(strategy: str, strict: bool | None) -> None:
    if strict and strategy == "envvar":
        raise Refused(
            "Strict allocation makes the runtime ignore NVIDIA_VISIBLE_DEVICES, which is how the strategy envvar "
            f"passes a pod its GPU. Choose another gpu_device_list_strategy, or {OPT_OUT}."
        )


def is_for_gpus(images: Iterable[str], names: Iterable[str]) -> bool:
    """Return whether something that registers with kubelet, with these images and names, offers NVIDIA's GPUs."""
    # A mirror's host name says nothing about the image.
    words = [*names, *("/".join(image.split("/")[1:] or [image]) for image in images)]
    return any(map(NAMES.search, words)) and not any(map(OTHERS.search, words))


def is_kubelets_folder(path: str) -> bool:
    return path.rstrip("/").endswith("/device-plugins")


def stated(container: Mapping[str, Any], name: str) -> str | None:
    """Return what a container's flag or else its variable says, given the variable's name."""
    flag = f"--{name.lower().replace('_', '-')}"
    words = [*container.get("command", []), *container.get("args", [])]
    for word, following in zip(words, [*words[1:], None]):
        if word == flag or word.startswith(f"{flag}="):
            return str(word.partition("=")[2] or following)
    given = (each.get("value") for each in container.get("env", []) if each["name"] == name)
    return next(filter(None, given), None)


@dataclass(frozen=True)
class PluginSettings:
    """These are a plugin's settings on one node."""

    container: Mapping[str, Any]
    """This is its container, in the form of a pod's spec."""
    config: Mapping[str, Any] | None = None
    """This is its config file, if it has one that could be read."""

    def get(self, name: str) -> str | None:
        """Return a setting by its variable's name."""
        given = stated(self.container, name)
        if given or name not in CONFIG_KEYS:
            return given
        value: Any = self.config
        for key in CONFIG_KEYS[name]:
            value = value.get(key) if isinstance(value, Mapping) else None
        return (",".join(map(str, value)) if isinstance(value, list) else str(value or "")) or None

    @property
    def tells_strategy(self) -> bool:
        """Return whether the strategy is known. If only an unread file could name it, it is taken for envvar."""
        return bool(self.config is not None or self.get("DEVICE_LIST_STRATEGY") or not self.get("CONFIG_FILE"))

    @property
    def annotation_prefix(self) -> str | None:
        """Return the prefix of the CDI annotations that it gives pods, if it gives any."""
        if "cdi-annotations" not in (self.get("DEVICE_LIST_STRATEGY") or ""):
            return None
        return self.get("CDI_ANNOTATION_PREFIX") or CDI_PREFIX

    @property
    def strategies(self) -> list[str]:
        """Return its strategies, without annotations under a prefix that container runtimes ignore."""
        given = (each.strip() for each in (self.get("DEVICE_LIST_STRATEGY") or "envvar").split(","))
        return [each for each in given if each != "cdi-annotations" or self.annotation_prefix == CDI_PREFIX]

    @property
    def bypasses_toolkit(self) -> bool:
        """Return whether it is GKE's plugin, which has kubelet mount the driver and the devices."""
        return any(word.endswith(GKES_PROGRAM) for word in self.container.get("command", [])[:1])
