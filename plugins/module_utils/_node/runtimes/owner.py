"""Tell which program writes the config of this node's runtime, and would overwrite an edit."""

from __future__ import annotations

import os
import re

from ..._core import files
from .containerd_shared import daemon

LABELS = {"k0s": "k0s", "microk8s": "MicroK8s", "eks": "EKS", "kubespray": "Kubespray", "openshift": "OpenShift"}


def find() -> str | None:
    running = {found.embedder for found in daemon.embedded()}
    signs = {
        "k0s": LABELS["k0s"] in running,
        "microk8s": LABELS["microk8s"] in running,
        "eks": os.path.exists("/etc/systemd/system/nodeadm-config.service"),
        "kubespray": all(map(os.path.exists, ("/etc/kubernetes/kubelet.env", "/etc/containerd/cri-base.json"))),
        "openshift": os.path.isdir("/etc/machine-config-daemon")
        or bool(re.search(r"""^ID=["']?(rhcos|scos)\b""", files.peek("/etc/os-release"), re.M)),
    }
    return next((name for name, found in signs.items() if found), None)
