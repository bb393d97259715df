"""Find the faults of the DRA driver on a node."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.finding import WARNING, Finding, site
from ..client import objects, status
from ..client.kubectl import Object
from ..client.objects import dig, name_of, namespace_of
from ..device_plugin import plugins
from ..device_plugin.support import PLUGIN_SPEC_DIR, Support
from ..nodes import allocator, resources, slices
from ..nodes.dra_drivers import DraDriver
from ..nodes.dra_offers import Offer
from ..nodes.hosts import Host, listing
from .cluster import CHECK, ON_THE_NODE, Cluster


def faults(host: Host, node: Object, offer: Offer, cluster: Cluster) -> Iterator[Finding]:
    """Yield the faults of a node whose GPUs are meant for DRA."""
    yield from _runtime(host, node)
    if not offer.drivers and allocator.of(node) == allocator.DRA:
        yield Finding(
            "dra-driver-absent",
            CHECK,
            f"This node has the label {allocator.LABEL}={allocator.DRA}, and no DRA driver has a pod on it.",
            [f"{each} has none here" for each in cluster.dra.drivers] or ["The cluster has no DRA driver for GPUs"],
            "Check the driver's node selector and tolerations, or set nvidia_kubernetes_install.",
        )
        return
    yield from _rivals(node, offer, cluster)
    pods = [(driver, driver.pods[name_of(node)]) for driver in offer.drivers]
    if stopped := [_not_ready(host, driver, pod) for driver, pod in pods if not objects.is_ready(pod)]:
        yield from stopped
    else:
        yield from _slices(host, offer, [pod for _driver, pod in pods])
    if offer.unhealthy:
        yield Finding(
            "dra-device-unhealthy",
            CHECK,
            "The DRA driver's health check has failed for devices of this node, so no claim gets them.",
            [f"The ResourceSlices have a taint on {listing(offer.unhealthy)}"],
            "The taint names the cause. Once the GPU is sound, restart the DRA driver's pod, which clears it.",
            follows=ON_THE_NODE,
        )
    if offer.missing_classes:
        yield Finding(
            "dra-class-missing",
            CHECK,
            f"The cluster has no DeviceClass {listing(offer.missing_classes)}, so claims that name it stay pending.",
            [f"The node has {len(offer.by_class[name])} devices for {name}" for name in offer.missing_classes],
            "The DRA driver's chart makes its classes. Apply that chart again.",
        )


def leftovers(offer: Offer) -> Iterator[Finding]:
    """Yield what DRA has left on a node that it does not serve."""
    if offer.published:
        yield Finding(
            "dra-slices-stale",
            CHECK,
            "ResourceSlices offer this node's GPUs, and no DRA driver has a pod here to prepare them.",
            [f"They list {listing([each.name for each in offer.published])}"],
            "kubelet removes them within a minute of the driver's end. If they stay, run "
            f"`kubectl delete resourceslices --field-selector spec.nodeName={offer.published[0].node},"
            f"spec.driver={slices.DRIVER}`.",
            severity=WARNING,
        )


def _runtime(host: Host, node: Object) -> Iterator[Finding]:
    known = Support.of_node(node, vars(Support.of_host(host.info)))
    if not known.runtime:
        return
    repair = None
    if evidence := known.limit("cdi-cri"):
        advice = "Give the node a container runtime that takes CDI devices from kubelet."
    elif not known.injects:
        evidence, advice, repair = f"CDI is off in {known.runtime}", "", site(nvidia_runtime_enable_cdi=True)
    elif not known.reads_plugin_specs:
        evidence = f"{known.runtime} does not read {PLUGIN_SPEC_DIR}, where the DRA driver writes each claim's spec"
        advice = "Add that folder to gpu_cdi_spec_dirs, and run the site playbook."
    else:
        return
    message = "The container runtime cannot give a pod the devices of its claim, which come by CDI alone."
    yield Finding("dra-cdi-off", CHECK, message, [evidence], advice, repair, follows=("runtime",))


def _rivals(node: Object, offer: Offer, cluster: Cluster) -> Iterator[Finding]:
    drivers = [f"{each} has a pod here" for each in offer.drivers]
    if len(drivers) > 1:
        yield Finding("dra-driver-twice", CHECK, "Two DRA drivers hand out this node's GPUs.", drivers, "Remove one.")
    others = [f"{each} has a pod here" for each in plugins.on(cluster.plugins, [name_of(node)])]
    others += [f"The node offers {count} of {name}" for name, count in resources.of_node(node).items()]
    if others:
        yield Finding(
            "dra-beside-plugin",
            CHECK,
            "A device plugin and a DRA driver both hand out this node's GPUs, so two pods can get the same one.",
            [*drivers, *others],
            "Keep one of them off this node, by its node selector or affinity.",
        )


def _not_ready(host: Host, driver: DraDriver, pod: Object) -> Finding:
    state = f"Its pod {name_of(pod)} is not Ready: {status.trouble(pod)}"
    initial = dig(pod, "status", "initContainerStatuses", default=[])
    if waiting := next((each["name"] for each in initial if "running" in each["state"]), None):
        return Finding(
            "dra-driver-waiting",
            CHECK,
            f"The DRA driver {driver} waits in its init container for a working NVIDIA driver.",
            [state, f"The node's driver is under {host.info['driver_root']}"],
            "The chart's nvidiaDriverRoot must be that folder, with libnvidia-ml.so.1 behind no absolute link. "
            f"`{_logs(pod)} --container {waiting}` says more.",
            follows=ON_THE_NODE,
        )
    message = f"The DRA driver {driver} does not run on this node, so no pod with a claim can start or end here."
    return Finding("dra-driver-down", CHECK, message, [state], _ask_logs([pod]), follows=ON_THE_NODE)


def _slices(host: Host, offer: Offer, pods: list[Object]) -> Iterator[Finding]:
    if not offer.by_class:
        message = "No ResourceSlice lists a GPU of this node."
        evidence = [f"The DRA driver's pod {name_of(pod)} is Ready" for pod in pods]
        yield Finding("dra-offers-nothing", CHECK, message, evidence, _ask_logs(pods), follows=ON_THE_NODE)
    elif differences := offer.differences(host.info["gpus"], host.info["driver_version"]):
        commands = [f" Run `kubectl delete pod --namespace {namespace_of(pod)} {name_of(pod)}`." for pod in pods]
        yield Finding(
            "dra-slices-differ",
            CHECK,
            "The node's ResourceSlices do not describe its GPUs as they are.",
            [f"They {each}" for each in differences],
            "The DRA driver looks at the GPUs only when it starts, so restart it." + "".join(commands),
            follows=ON_THE_NODE,
        )


def _logs(pod: Object) -> str:
    return f"kubectl logs --namespace {namespace_of(pod)} {name_of(pod)}"


def _ask_logs(pods: list[Object]) -> str:
    return f"`{_logs(pods[0])} --all-containers` says why." if pods else "The DRA driver's log says why."
