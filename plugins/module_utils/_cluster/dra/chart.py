"""Pin the chart of NVIDIA's DRA driver, compute its values, and find our release of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import Refused
from ..._core.names import KUBELET_ROOT
from ..client.kubectl import Kubectl
from ..client.objects import HELM_RELEASE, annotation_of, namespace_of
from ..device_plugin import previous_run
from ..device_plugin.charts import Chart, Setup, Values, node_affinity
from ..device_plugin.release import Release
from ..nodes import allocator
from ..nodes.dra_drivers import DraDriver
from ..nodes.labels import FOR_MACHINES, WORKLOAD

NAME = "dra-driver-nvidia-gpu"
SELECTOR = {allocator.LABEL: allocator.DRA}
# kubelet gives the runtime a claim's devices in the same way as those of a plugin with this strategy.
STRATEGY = "cdi-cri"


def _values(setup: Setup) -> tuple[Values, Values]:
    plugin: Values = {"nodeSelector": SELECTOR}
    if setup.kubelet_root != KUBELET_ROOT:
        plugin["kubeletRegistrarDirectoryPath"] = f"{setup.kubelet_root}/plugins_registry"
        plugin["kubeletPluginsDirectoryPath"] = f"{setup.kubelet_root}/plugins"
    fixed: Values = {
        "nvidiaDriverRoot": setup.driver_root,
        # The chart renders nothing without this promise that no device plugin runs beside it.
        "gpuResourcesEnabledOverride": True,
        "resources": {"gpus": {"enabled": True}},
        "kubeletPlugin": plugin,
    }
    for_containers = {"key": WORKLOAD, "operator": "NotIn", "values": list(FOR_MACHINES)}
    free: Values = {
        "image": {"repository": setup.image(f"registry.k8s.io/dra-driver-nvidia/{NAME}")},
        # `helm template` cannot ask the cluster for this.
        "resourceApiVersion": "resource.k8s.io/v1",
        "resources": {"computeDomains": {"enabled": False}},
        # The chart's own affinity asks for a label of feature discovery, which a node need not have.
        "kubeletPlugin": {
            "tolerations": setup.tolerations,
            "affinity": node_affinity([{"matchExpressions": [for_containers]}]),
        },
    }
    return fixed, free


CHART = Chart(NAME, f"oci://registry.k8s.io/dra-driver-nvidia/charts/{NAME}", "0.5.0", NAME, (STRATEGY,), _values, "0")


def values(setup: Setup, extra: Values) -> Values:
    if extra.get("namespaceOverride"):
        raise Refused(
            "With namespaceOverride, later runs would not find the DRA driver's release. "
            "Remove it from your values, and set nvidia_kubernetes_namespace."
        )
    return CHART.values(setup, extra)


def find_release(kubectl: Kubectl, params: Mapping[str, Any], drivers: Sequence[DraDriver]) -> Release | None:
    """Return our release among those of these drivers and the usual one."""
    found = ((annotation_of(each.daemon_set, HELM_RELEASE), namespace_of(each.daemon_set)) for each in drivers)
    places = [place for place in found if place[0]]
    if params["install"] or params["state"] == "absent":
        places.append((params["release"], params["namespace"]))
    return previous_run.first_of_ours(kubectl, params, [(CHART, *place) for place in dict.fromkeys(places)])
