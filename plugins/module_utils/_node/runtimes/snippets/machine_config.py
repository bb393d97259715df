"""Render a MachineConfig for a pool of OpenShift's nodes."""

from __future__ import annotations

import re
from typing import Any

from ...._core.errors import Refused
from .snippet import Snippet, to_yaml

IGNITION = {"ignition": {"version": "3.2.0"}}


def make(pool: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", pool):
        raise Refused(f"{pool!r} cannot be the role of a MachineConfigPool. Use a name such as worker.")
    return {
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": f"99-{pool}-{name}", "labels": {"machineconfiguration.openshift.io/role": pool}},
        "spec": spec,
    }


def iommu(pool: str) -> Snippet:
    """Return one form for all CPUs: on AMD and Arm, Linux turns the IOMMU on by itself and ignores Intel's argument."""
    spec = {"config": IGNITION, "kernelArguments": ["intel_iommu=on", "iommu=pt"]}
    instructions = (
        f"Apply this with `oc apply -f`, which drains and reboots each node of the pool {pool}. The firmware must have "
        "VT-d or AMD-Vi on, and for vGPUs on Ampere or later also SR-IOV."
    )
    return Snippet("iommu-machineconfig.yaml", to_yaml(make(pool, "gpu-node-iommu", spec)), instructions)
