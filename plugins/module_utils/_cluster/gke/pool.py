"""Tell whether a GKE node pool can be set up, and give the command that makes one that can."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..client.kubectl import Object
from ..client.objects import annotation_of, dig, labels_of, name_of
from ..device_plugin.plugins import GKE_OPT_OUT
from ..nodes import hosts
from ..nodes.labels import PRESENT

POOL = "cloud.google.com/gke-nodepool"
SYSTEM = "cloud.google.com/gke-os-distribution"
ACCELERATOR = "cloud.google.com/gke-accelerator"
DRIVER_VERSION = "cloud.google.com/gke-gpu-driver-version"
PARTITION = "cloud.google.com/gke-gpu-partition-size"
MACHINE = "node.kubernetes.io/instance-type"
CONFIDENTIAL = "cloud.google.com/gke-confidential-nodes-instance-type"
VGPU_MACHINES = ("g4-standard-6", "g4-standard-12", "g4-standard-24")
POOL_LABELS = "node.gke.io/last-applied-node-labels"
AUTOPILOT_PREFIX = "gk3-"
# What every pool that is set up this way has, so that one plugin serves them all.
SERVED = {SYSTEM: "cos", GKE_OPT_OUT: "true", PRESENT: "true"}


@dataclass(frozen=True)
class Pool:
    name: str
    cluster: Sequence[Object]
    """These are all the nodes, of whatever pool."""
    labels: Mapping[str, str]
    """The pool has to give these to its nodes."""

    @property
    def nodes(self) -> list[Object]:
        return [node for node in self.cluster if labels_of(node).get(POOL) == self.name]

    @property
    def node_names(self) -> list[str]:
        return [name_of(node) for node in self.nodes]

    def label(self, key: str) -> str | None:
        return next(filter(None, (labels_of(node).get(key) for node in self.nodes)), None)

    @property
    def special_installer(self) -> str | None:
        """Return Google's manifest for this pool, if its nodes need more than the usual installer does."""
        if self.label(CONFIDENTIAL):
            return "daemonset-confidential.yaml"
        return "daemonset-vgpu-latest.yaml" if self.label(MACHINE) in VGPU_MACHINES else None

    @property
    def wants_latest_driver(self) -> bool:
        """Return whether it does. Google's manifest for A4X machines is the usual one with the latest driver."""
        return self.label(DRIVER_VERSION) == "latest" or (self.label(MACHINE) or "").startswith("a4x-")

    def faults(self, allow_empty: bool) -> list[str]:
        if any(name_of(node).startswith(AUTOPILOT_PREFIX) for node in self.cluster):
            return ["This is an Autopilot cluster, which allows no privileged pods and no other device plugin."]
        if not self.nodes and not allow_empty:
            pools = sorted({labels_of(node)[POOL] for node in self.cluster if POOL in labels_of(node)})
            return [
                f"No node is in the pool {self.name}; the cluster has {hosts.listing(pools, 20) or 'no GKE pool'}. "
                "If the pool is scaled to zero, set gke_cos_allow_empty."
            ]
        return hosts.grouped((name_of(node), f"{fault}.") for node in self.nodes for fault in self._faults_of(node))

    def _faults_of(self, node: Object) -> list[str]:
        has, told = labels_of(node), dig(node, "status", "nodeInfo", default={})
        faults = []
        if has.get(SYSTEM) != "cos" or not told.get("containerRuntimeVersion", "").startswith("containerd"):
            faults.append(f"the image type is not cos_containerd ({told.get('osImage', 'unknown')})")
        if ACCELERATOR not in has:
            faults.append("there is no GPU")
        lacking = [f"{key}={value}" for key, value in self.labels.items() if has.get(key) != value]
        recorded = annotation_of(node, POOL_LABELS)
        if lacking:
            faults.append(f"the pool lacks the labels {', '.join(lacking)}")
        elif by_hand := [key for key in self.labels if recorded and f",{key}=" not in f",{recorded}"]:
            faults.append(
                f"{', '.join(by_hand)} is on the node but not on the pool, so a new node would not have it; "
                "`gcloud container node-pools update --node-labels` sets a pool's labels"
            )
        return faults

    def command(self, context: str) -> str:
        """Return gcloud's command. Capitals stand for what neither the nodes nor the context's name tell."""
        parts = re.fullmatch(r"gke_([^_]+)_([^_]+)_([^_]+)", context)
        project, location, cluster = parts.groups() if parts else (None, "LOCATION", "CLUSTER")
        accelerator = self.label(ACCELERATOR)
        machine = self.label(MACHINE) if accelerator else None
        count = re.search(r"-(\d+)g\b", machine or "")
        gpus = f"type={accelerator or 'GPU_TYPE'},count={count[1] if count else 1}"
        words = [
            *("gcloud", "container", "node-pools", "create", f"{self.name[:36]}-new" if self.nodes else self.name),
            *([f"--project={project}"] if project else []),
            f"--cluster={cluster}",
            f"--location={location}",
            "--image-type=cos_containerd",
            f"--machine-type={machine or 'MACHINE_TYPE'}",
            f"--accelerator={gpus},gpu-driver-version=disabled",
            f"--node-labels={','.join(map('='.join, self.labels.items()))}",
        ]
        return shlex.join(words)
