"""Read the GPUs and MIG devices that DRA drivers publish in ResourceSlices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.errors import Failed
from ..client.kubectl import ForbiddenError, Kubectl, Object
from ..client.objects import dig
from . import dra_drivers

KIND = "resourceslices.resource.k8s.io"
DRIVER = "gpu.nvidia.com"
COMPUTE_DOMAIN_DRIVER = "compute-domain.nvidia.com"
# These are the chart's DeviceClasses, by the attribute `type` of their devices.
CLASSES = {"gpu": "gpu.nvidia.com", "mig": "mig.nvidia.com", "vfio": "vfio.gpu.nvidia.com"}


@dataclass(frozen=True)
class Device:
    node: str
    pool: str
    name: str
    type: str
    uuid: str
    """This is empty for a MIG device that the driver makes only when it is claimed."""
    driver_version: str
    """This is a semantic version, so 580.65.06 reads 580.65.6."""
    tainted: bool = False
    """This is true if a taint keeps claims off it, as after the driver's health check has failed."""


def listed(kubectl: Kubectl, kind: str, fields: str = "", node: str | None = None) -> Sequence[Object]:
    """Return the objects of one kind of the DRA API. A cluster that does not serve that API has none.

    The right to list them is needed only where NVIDIA's DRA driver runs: on `node`, or else anywhere.
    """
    try:
        return kubectl.list(f"{kind}.resource.k8s.io", fields=fields)
    except ForbiddenError:
        if dra_drivers.runs_on(kubectl, node) if node else dra_drivers.find(kubectl):
            raise
        return []
    except Failed as error:
        if "the server doesn't have a resource type" not in str(error):
            raise
        return []


def of_driver(kubectl: Kubectl, node: str | None = None, driver: str = DRIVER) -> Sequence[Object]:
    fields = f"spec.driver={driver}" + (f",spec.nodeName={node}" if node else "")
    return listed(kubectl, "resourceslices", fields, node)


def delete(kubectl: Kubectl, node: str) -> None:
    """Delete what the driver has published of a node's GPUs. kubelet may be deleting the same."""
    kubectl.run("delete", KIND, f"--field-selector=spec.nodeName={node},spec.driver={DRIVER}", "--ignore-not-found")


def devices(kubectl: Kubectl, node: str | None = None) -> list[Device]:
    """Return the devices of one node, or of all. Like the scheduler, this reads only a pool's newest generation."""
    specs = [each["spec"] for each in of_driver(kubectl, node)]
    newest = {each["pool"]["name"]: each["pool"]["generation"] for each in sorted(specs, key=_generation)}
    current = (each for each in specs if _generation(each) == newest[each["pool"]["name"]])
    return [_device(spec, each) for spec in current for each in spec.get("devices") or []]


def _generation(spec: Object) -> int:
    return int(spec["pool"]["generation"])


def _device(spec: Object, device: Object) -> Device:
    # In v1beta1 a device has its attributes under `basic`.
    details = device.get("basic", device)
    attributes = details.get("attributes", {})
    kind, uuid = (dig(attributes, name, "string", default="") for name in ("type", "uuid"))
    version = dig(attributes, "driverVersion", "version", default="")
    tainted = any(each["effect"] in ("NoSchedule", "NoExecute") for each in details.get("taints", []))
    return Device(spec.get("nodeName", ""), spec["pool"]["name"], device["name"], kind, uuid, version, tainted)
