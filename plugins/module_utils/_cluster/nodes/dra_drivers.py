"""Find the kubelet plugins of NVIDIA's DRA driver that run in a cluster, whoever installed them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..client import status
from ..client.kubectl import Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, namespace_of

GPUS, COMPUTE_DOMAINS = "gpu-kubelet-plugin", "compute-domain-kubelet-plugin"


@dataclass(frozen=True)
class DraDriver(status.Daemon):
    @property
    def serves_gpus(self) -> bool:
        """Return whether it hands out GPUs. One that serves compute domains alone can run beside a device plugin."""
        return GPUS in programs(self.spec)

    @property
    def serves_compute_domains(self) -> bool:
        return COMPUTE_DOMAINS in programs(self.spec)

    def is_from(self, release: str, namespace: str) -> bool:
        return namespace_of(self.daemon_set) == namespace and annotation_of(self.daemon_set, HELM_RELEASE) == release


def programs(pod_spec: Object) -> set[str]:
    """Return the kubelet plugins that a pod starts. The chart starts them from a shell script in the arguments."""
    words = " ".join(
        word for each in pod_spec["containers"] for key in ("command", "args") for word in each.get(key, [])
    )
    return set(re.findall(rf"(?<![\w-])({GPUS}|{COMPUTE_DOMAINS})(?![\w-])", words))


def among(kubectl: Kubectl, daemon_sets: Sequence[Object]) -> list[DraDriver]:
    found = (item for item in daemon_sets if programs(item["spec"]["template"]["spec"]))
    return [DraDriver(item, status.pods_of(kubectl, item)) for item in found]


def find(kubectl: Kubectl) -> list[DraDriver]:
    return among(kubectl, kubectl.list("daemonsets"))


def runs_on(kubectl: Kubectl, node: str) -> bool:
    return any(programs(pod["spec"]) for pod in kubectl.list("pods", fields=f"spec.nodeName={node}"))
