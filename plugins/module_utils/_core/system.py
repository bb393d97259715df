"""Which system the node runs, and where programs can live on it."""

from __future__ import annotations

import os

from . import files

# In a pod: where the node's root is mounted. It is read at import, before the process moves there.
ROOT_VARIABLE = "GPU_NODE_HOST_ROOT"
HOST_ROOT = os.environ.get(ROOT_VARIABLE, "").rstrip("/")
USUAL_BIN = "/usr/local/bin"
# On Container-Optimized OS, only /home/kubernetes/bin can be written, allows programs and outlasts a boot.
COS_BIN = "/home/kubernetes/bin/gpu-node"
COS_DRIVER_ROOT = "/home/kubernetes/bin/nvidia"


def boot_id() -> str:
    return files.peek("/proc/sys/kernel/random/boot_id")


def os_release(root: str = "") -> dict[str, str]:
    lines = (files.peek(f"{root}/etc/os-release") or files.peek(f"{root}/usr/lib/os-release")).splitlines()
    return {key.strip(): value.strip().strip("\"'") for key, _equals, value in (line.partition("=") for line in lines)}


IS_COS = os_release(HOST_ROOT).get("ID", "").lower() == "cos"
BIN = COS_BIN if IS_COS else USUAL_BIN
FORGETS = (
    "Container-Optimized OS forgets /etc at each boot, and a replaced node starts empty, so this set-up lasts only "
    "until then. Only the DaemonSet of the gke_cos playbook persists."
)
ALLOW_TRANSIENT = "Use that playbook, or set gpu_allow_transient=true to accept the loss."
