"""Read once what the cluster's doctor needs for all nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._core.finding import LAYERS
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import name_of
from ..device_plugin import plugins
from ..device_plugin.plugins import Plugin
from ..nodes import dra_drivers
from ..nodes.dra_offers import Offers

CHECK = "cluster"
ON_THE_NODE = LAYERS[:-1]


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Object]
    classes: Mapping[str, str]
    """This maps each name to its handler."""
    plugins: Sequence[Plugin]
    selectors: Mapping[str, Mapping[str, str]]
    """For each class, this has the labels of the nodes that its pods go to."""
    dra: Offers = field(default_factory=Offers)

    @classmethod
    def read(cls, kubectl: Kubectl) -> Cluster:
        classes = kubectl.list("runtimeclasses")
        return cls(
            kubectl.list("nodes"),
            {name_of(each): each["handler"] for each in classes},
            plugins.find(kubectl),
            {name_of(each): objects.dig(each, "scheduling", "nodeSelector", default={}) for each in classes},
            Offers.read(kubectl, dra_drivers.find(kubectl)),
        )
