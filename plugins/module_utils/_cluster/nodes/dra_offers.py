"""Tell which nodes a DRA driver serves, and compare what it offers there with the node's GPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._core import versions
from ..client import placement
from ..client.kubectl import ForbiddenError, Kubectl, Object
from ..client.objects import labels_of, name_of
from . import allocator, resources, slices
from .dra_drivers import DraDriver
from .hosts import listing
from .slices import Device

# A device of the type vfio is for a virtual machine.
FOR_PODS = ("gpu", "mig")


@dataclass(frozen=True)
class Offer:
    """This is what DRA has on one node."""

    drivers: Sequence[DraDriver]
    """These serve GPUs, and have a pod there."""
    published: Sequence[Device]
    classes: Mapping[str, str]
    """This maps each DeviceClass of the cluster to its API version."""

    @property
    def by_class(self) -> dict[str, list[Device]]:
        found = {slices.CLASSES[kind]: [each for each in self.published if each.type == kind] for kind in FOR_PODS}
        return {name: devices for name, devices in found.items() if devices}

    @property
    def missing_classes(self) -> list[str]:
        return [name for name in self.by_class if name not in self.classes]

    @property
    def unhealthy(self) -> list[str]:
        """Return the devices that the driver's health check has tainted, so that no claim gets them."""
        return [each.name for each in self.published if each.tainted]

    @property
    def makes_instances(self) -> bool:
        """Return whether the driver makes MIG instances as they are claimed, so that its devices overlap."""
        return any(each.type == "mig" and not each.uuid for each in self.published)

    def differences(self, gpus: Sequence[dict[str, Any]], driver_version: str | None) -> list[str]:
        """Return how the slices differ from the GPUs that kubernetes_node_info describes, if it describes any."""
        if not gpus:
            return []
        devices = [each for each in self.published if each.type in FOR_PODS]
        whole = {gpu["uuid"] for gpu in gpus if gpu["mig_mode"] != "enabled"}
        wanted = known = whole | {mig["uuid"] for gpu in gpus for mig in gpu["mig_devices"]}
        if self.makes_instances:
            wanted, known = whole, known | {gpu["uuid"] for gpu in gpus}
        found = []
        if missing := sorted(wanted - {each.uuid for each in devices}):
            found.append(f"lack {listing(missing)}")
        if stale := [f"{each.name} ({each.uuid})" for each in devices if each.uuid and each.uuid not in known]:
            found.append(f"list {listing(stale)}, which the node cannot give to a pod")
        stated = sorted({each.driver_version for each in devices if each.driver_version})
        if driver_version and (others := [each for each in stated if _semantic(each) != _semantic(driver_version)]):
            found.append(f"state the driver {listing(others)}, and the node runs {driver_version}")
        return found


def _semantic(version: str) -> tuple[int, ...]:
    return (*versions.key(version), 0, 0)[:3]


@dataclass(frozen=True)
class Offers:
    """This is what DRA has in a cluster."""

    drivers: Sequence[DraDriver] = ()
    """These serve GPUs."""
    devices: Sequence[Device] = ()
    classes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, kubectl: Kubectl, drivers: Sequence[DraDriver]) -> Offers:
        """Read the slices. Where no DaemonSet serves GPUs through DRA, the user needs no right to."""
        serving = [driver for driver in drivers if driver.serves_gpus]
        try:
            devices = slices.devices(kubectl)
            classes = slices.listed(kubectl, "deviceclasses") if devices else []
        except ForbiddenError:
            if any(driver.pods for driver in serving):
                raise
            return cls(serving)
        return cls(serving, devices, {name_of(each): each["apiVersion"] for each in classes})

    def on(self, name: str) -> Offer:
        drivers = [driver for driver in self.drivers if name in driver.pods]
        return Offer(drivers, [each for each in self.devices if each.node == name], self.classes)

    def serving(self, node: Object, plugin_specs: Sequence[Object]) -> Offer | None:
        """Return the node's offer if its GPUs are meant for DRA, given the pod specs of the cluster's device plugins.

        A slice outlives its driver for a moment. So it counts alone only where nothing else can explain it.
        """
        name = name_of(node)
        offer = self.on(name)
        if offer.drivers or allocator.of(node) == allocator.DRA:
            return offer
        for_plugin = resources.of_node(node) or any(
            placement.admits(spec, name, labels_of(node)) for spec in plugin_specs
        )
        moving = allocator.of(node) == allocator.NEITHER
        return offer if offer.published and not (self.drivers or for_plugin or moving) else None
