"""Read the claims that kubelet has had NVIDIA's DRA driver prepare on this node, and the device nodes that they give.

A prepared claim keeps its CDI spec for as long as its pod lives, also while no container of that pod runs. That is
so for a paused pod too, so an upgrade and the test under load go by `usage` alone.
"""

from __future__ import annotations

import glob
import json
from dataclasses import dataclass

from ..._core import files, yaml_reader
from ..._core.errors import Failed, GpuError
from ..gpu import usage
from ..host import processes
from . import kubelet

DRIVER = "gpu.nvidia.com"
VENDOR = f"k8s.{DRIVER}"
CHECKPOINT = "dra_manager_state"
SPECS = f"/var/run/cdi/{VENDOR}-*.yaml"


@dataclass(frozen=True)
class Claim:
    name: str
    """This is the ResourceClaim, as namespace/name."""
    pods: frozenset[str]
    """These are the UIDs of the pods that have it."""
    nodes: frozenset[str]

    def __str__(self) -> str:
        return f"the pod with the ResourceClaim {self.name}"


def of_any_gpu() -> list[Claim]:
    """Return the claims of the pods that exist. kubelet keeps others while no DRA driver is there to unprepare them."""
    found = _read()
    pods = set(map(usage.pod_of, processes.running())) if found else set()
    return [each for each in found if each.pods & pods]


def of_gpu(minor: int | None) -> list[Claim]:
    return [each for each in of_any_gpu() if f"{usage.NVIDIA}{minor}" in each.nodes]


def of_instance(minor: int, instance_id: int | None) -> list[Claim]:
    return [each for each in of_any_gpu() if usage.instance_node(minor, instance_id) in each.nodes]


def _read() -> list[Claim]:
    nodes = _nodes_by_device()
    if not nodes:
        return []
    source = f"{kubelet.root(kubelet.running())}/{CHECKPOINT}"
    try:
        checkpoint = files.read_bytes(source)
        entries = json.loads(json.loads(checkpoint)["Data"]).get("ClaimInfoStateList") if checkpoint else None
        found = []
        for entry in entries or []:
            devices = entry["DriverState"].get(DRIVER, {}).get("Devices") or []
            paths = [path for each in devices for name in each["CDIDeviceIDs"] or [] for path in nodes.get(name, [])]
            name = f"{entry['Namespace']}/{entry['ClaimName']}"
            found.append(Claim(name, frozenset(entry["PodUIDs"] or ()), frozenset(paths)))
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise Failed(f"kubelet's checkpoint {source} cannot be read: {error!r}.") from error
    return [claim for claim in found if claim.nodes]


def _nodes_by_device() -> dict[str, list[str]]:
    """Return the device nodes of each CDI device in the DRA driver's specs."""
    found = {}
    for path in glob.glob(SPECS):
        try:
            spec = yaml_reader.load(files.peek(path))
            for device in spec["devices"]:
                nodes = device["containerEdits"].get("deviceNodes") or []
                found[f"{spec['kind']}={device['name']}"] = [node["path"] for node in nodes]
        except (GpuError, LookupError, AttributeError, TypeError):
            # The driver has just removed it, or it gives no container anything. The doctor names one that is damaged.
            continue
    return found
