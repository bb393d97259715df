"""Find the node's kubelet, and the settings that its runtime must agree with."""

from __future__ import annotations

import os
import re

from ..._core import commands, files
from ..._core.names import KUBELET_ROOT
from ..host import processes
from . import service

NAMES = ("kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent")
USUAL_CONFIG = f"{KUBELET_ROOT}/config.yaml"


def running() -> list[list[str]]:
    """Return the command lines of the running kubelets."""
    return [process.argv for process in processes.running() if process.name in NAMES]


def is_present(kubelets: list[list[str]]) -> bool:
    return bool(kubelets or commands.which("kubelet") or os.path.exists(USUAL_CONFIG))


def flag(kubelets: list[list[str]], *names: str) -> str | None:
    return next((value for argv in kubelets for value in service.options(argv, *names)), None)


def setting(kubelets: list[list[str]], option: str, key: str) -> str:
    """Return a setting from the command line, else from the YAML or JSON config, else an empty string."""
    config = files.peek(flag(kubelets, "config") or ("" if kubelets else USUAL_CONFIG))
    configured = re.search(rf"""^[^#\n]*\b{key}[^\w\n]+([^\s,"']+)""", config, re.MULTILINE)
    return flag(kubelets, option) or (configured[1] if configured else "")


def root(kubelets: list[list[str]]) -> str:
    """Return the folder in which kubelet looks for its plugins. Only a flag moves it, which K3s passes on."""
    passed = [
        ["kubelet", f"--{word.lstrip('-')}"] for argv in kubelets for word in service.options(argv, "kubelet-arg")
    ]
    return os.path.normpath(flag([*kubelets, *passed], "root-dir") or KUBELET_ROOT)


def endpoint(kubelets: list[list[str]]) -> str:
    return setting(kubelets, "container-runtime-endpoint", "containerRuntimeEndpoint")


def uses_crio(kubelets: list[list[str]]) -> bool:
    return "crio" in endpoint(kubelets)


def uses_docker(kubelets: list[list[str]]) -> bool:
    return bool(re.search("dockerd|dockershim", endpoint(kubelets)))


def uses_containerd(kubelets: list[list[str]]) -> bool:
    return is_present(kubelets) and not (uses_crio(kubelets) or uses_docker(kubelets))


def on_host() -> list[list[str]]:
    """Return the kubelets' command lines, without those of clusters that run in containers here, such as kind's."""
    return [process.argv for process in service.on_host(*NAMES)]
