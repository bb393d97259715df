"""Verify on every GPU node that a pod gets the GPU that it is allocated, and that others get none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._core import images, wait
from ..._core.errors import Refused
from ..._node.verify.verdict import BUSY, FAILED, PROVED, Verdict
from ..client import objects, status
from ..client.kubectl import Kubectl, Object
from ..client.objects import annotation_of, name_of
from ..device_plugin import plugins, support
from ..device_plugin.plugins import Plugin
from ..device_plugin.support import HAMI_REGISTER, Support
from ..nodes import allocator, dra_drivers, hosts, labels, resources
from ..nodes.dra_offers import Offer, Offers
from ..nodes.hosts import Host
from . import probes
from .claims import Claim
from .probes import UNPROVED, Probe
from .runner import Runner

GPU_NODE_LABELS = (labels.PRESENT, "feature.node.kubernetes.io/pci-10de.present")
STATUSES = (PROVED, BUSY, UNPROVED, FAILED)
HAMI_SCHEDULER = "app.kubernetes.io/component=hami-scheduler"
HAMI_SHARE_MIB = 1024
# A plugin's controller needs a moment to notice a node that was labelled just now.
NO_PLUGIN_SECONDS = 10
# And kubelet needs one to report what a restarted plugin offers.
NEW_LAYOUT_SECONDS = 30


@dataclass(frozen=True)
class Target:
    node: Object
    plugins: list[Plugin]
    hami_schedules: bool = True
    gpus: Sequence[dict[str, Any]] = ()
    """These are as its host describes them, if that is in the run."""
    driver_version: str | None = None
    dra: Offer | None = None
    """This is set if its GPUs are meant for DRA."""

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def classes(self) -> list[str]:
        """Return the runtime classes of its plugins' pods."""
        return [plugin.spec.get("runtimeClassName", "") for plugin in self.plugins]

    @property
    def pods(self) -> list[Object]:
        """Return the pods that hand out its GPUs."""
        drivers = self.dra.drivers if self.dra else ()
        return [*(each.pods[self.name] for each in self.plugins), *(each.pods[self.name] for each in drivers)]

    @property
    def is_between_allocators(self) -> bool:
        return allocator.of(self.node) == allocator.NEITHER and not self.pods

    def outdated(self, kind: str) -> list[str]:
        """Return the resources that its GPUs do not have with their present MIG layout."""
        if not self.gpus or self.dra:
            return []
        profiles = [mig["profile"] or "" for gpu in self.gpus for mig in gpu["mig_devices"]]
        starts = [f"nvidia.com/mig-{profile.partition('gb')[0]}" for profile in profiles]
        mixed = any(
            plugin.setting("MIG_STRATEGY", self.name) == "mixed" and not plugin.is_hami for plugin in self.plugins
        )
        if not mixed or any(gpu["mig_mode"] != "enabled" for gpu in self.gpus):
            starts.append("nvidia.com/gpu")
        return [name for name in resources.of_node(self.node, kind) if not name.startswith(tuple(starts))]

    def obstacle(self) -> str | None:
        """Return why a test pod would be of no use yet."""
        if not objects.is_ready(self.node):
            return f"the node is not Ready: {objects.condition(self.node, 'Ready').get('message', 'no status')}"
        if self.is_between_allocators:
            return "a move between the device plugin and DRA was interrupted, so it offers no GPU: run `upgrade` again"
        return self._obstacle_to_claims(self.dra) if self.dra else self._obstacle_to_resources()

    def _obstacle_to_claims(self, offer: Offer) -> str | None:
        if self.plugins and offer.drivers:
            return f"the device plugin {self.plugins[0]} and the DRA driver {offer.drivers[0]} both hand out its GPUs"
        if len(offer.drivers) > 1:
            return f"the DRA drivers {' and '.join(map(str, offer.drivers))} compete for its GPUs"
        if not offer.drivers and allocator.of(self.node) == allocator.DRA:
            return f"it has the label {allocator.LABEL}={allocator.DRA}, and no DRA driver has a pod on it"
        for driver in offer.drivers:
            if not objects.is_ready(pod := driver.pods[self.name]):
                return f"the pod {name_of(pod)} of {driver} is not Ready: {status.trouble(pod)}"
        # Its capacity does not count, which kubelet remembers for 5 minutes after a plugin has gone.
        if offered := resources.of_node(self.node):
            return f"it offers {' and '.join(offered)} beside the DRA driver's devices, so a GPU can be given out twice"
        return self._obstacle_in_slices(offer)

    def _obstacle_in_slices(self, offer: Offer) -> str | None:
        if not offer.by_class:
            return "no ResourceSlice lists a GPU of it"
        if differences := offer.differences(self.gpus, self.driver_version):
            return f"its ResourceSlices {'; they '.join(differences)}"
        if offer.unhealthy:
            return f"the DRA driver reports {hosts.listing(offer.unhealthy)} as unhealthy"
        return f"the cluster has no DeviceClass {' or '.join(offer.missing_classes)}" if offer.missing_classes else None

    def _obstacle_to_resources(self) -> str | None:
        if len(self.plugins) > 1:
            return f"the device plugins {' and '.join(map(str, self.plugins))} compete for its GPUs"
        for plugin in self.plugins:
            pod = plugin.pods[self.name]
            if not objects.is_ready(pod):
                return f"the pod {name_of(pod)} of {plugin} is not Ready: {status.trouble(pod)}"
            if not plugin.is_current(pod):
                return f"the pod {name_of(pod)} of {plugin} has yet to be replaced"
            if plugin.is_hami and not self.hami_schedules:
                return "HAMi's scheduler has no pod that is Ready"
            if plugin.is_hami and not annotation_of(self.node, HAMI_REGISTER):
                return f"HAMi has not registered its GPUs: it lacks the annotation {HAMI_REGISTER}"
        offered, known = resources.of_node(self.node), resources.of_node(self.node, "capacity")
        if not offered:
            return "it offers no GPU" + ("" if self.plugins else ", and no device plugin has a pod on it")
        # kubelet remembers a resource for 5 minutes after sharing has renamed it, or a MIG layout has dropped it.
        renamed = {twin for name in offered for twin in (f"{name}.shared", name.removesuffix(".shared"))} - set(offered)
        gone = renamed | (set(self.outdated("capacity")) - set(offered))
        lacking = {name: count - offered.get(name, 0) for name, count in known.items() if name not in gone}
        sick = [f"{count} of its {name}" for name, count in lacking.items() if count > 0]
        return f"the device plugin reports {' and '.join(sick)} as unhealthy" if sick else None


@dataclass(frozen=True)
class NodeResult:
    name: str
    status: str
    reason: str | None
    allocatable: dict[str, int]
    checks: list[dict[str, Any]] = field(default_factory=list)
    cheats: list[dict[str, Any]] = field(default_factory=list)
    host: str | None = None
    allocator: str = allocator.DEVICE_PLUGIN


def run(params: dict[str, Any]) -> dict[str, Any]:
    if params["timeout"] < 1:
        raise Refused("The timeout must be at least 1 second.")
    kubectl = Kubectl.of(params)
    image = images.mirrored(params["image"] or probes.PYTHON_IMAGE, params["image_mirrors"] or {})
    namespace = objects.check_name(params["namespace"], "a namespace")
    pods = Runner(kubectl, namespace, image, probes.payload(params["bundle"]), params["timeout"])
    chosen, warnings = _choose(kubectl, params)
    pods.check_rights()
    if device := params["handler_device"]:
        targets = [Target(node, []) for node in kubectl.list("nodes") if name_of(node) in chosen]
        ready = [target for target in targets if objects.is_ready(target.node)]
    else:
        targets = _settle(kubectl, chosen, params["timeout"])
        ready = [target for target in targets if not target.obstacle()]
    classes = kubectl.list("runtimeclasses")
    wanted = []
    for target in ready:
        if device:
            wanted.append(Probe(target.name, None, objects.CDI_CLASS, context=True, device=device))
        elif target.dra:
            wanted += _claiming(target.name, target.dra, params["runtime_class"])
        else:
            wanted += _probes(kubectl, target, list(map(name_of, classes)), params["runtime_class"])
    nodes = {target.name: target.node for target in ready}
    in_use = {target.name: [objects.CDI_CLASS] if device else target.classes for target in ready}
    wanted += probes.for_isolation(nodes, chosen, in_use, classes, params["strict_allocation"])
    if wanted:
        pods.run(wanted)
    named = {name: host.name for name, host in chosen.items() if host}
    results = [replace(_result(kubectl, target, pods), host=named.get(target.name)) for target in targets]
    return _report(results, warnings, params["require_pods"])


def _choose(kubectl: Kubectl, params: dict[str, Any]) -> tuple[dict[str, Host | None], list[str]]:
    nodes = kubectl.list("nodes")
    matched, warnings = hosts.match([Host.of(entry) for entry in params["nodes"]], nodes)
    if params["selector"]:
        selected = kubectl.list("nodes", labels=params["selector"])
        names = [name_of(node) for node in selected if not labels.is_for_machines(node)]
    else:
        names = sorted({*matched, *(_discover(kubectl, nodes) if params["discover"] else ())})
    if not names:
        sought = (
            f"matches {params['selector']}" if params["selector"] else f"has the label {labels.PRESENT} or offers a GPU"
        )
        raise Refused(f"No node {sought}, so nothing was proved.")
    return {name: matched.get(name) for name in names}, warnings


def _discover(kubectl: Kubectl, nodes: Sequence[Object]) -> list[str]:
    others = {name_of(node) for node in nodes if not _has_gpus(node) and not labels.is_for_machines(node)}
    published = {device.node for device in Offers.read(kubectl, ()).devices} if others else set()
    return [*(name_of(node) for node in nodes if _has_gpus(node)), *(others & published)]


def _has_gpus(node: Object) -> bool:
    marked = any(objects.labels_of(node).get(label) == "true" for label in GPU_NODE_LABELS)
    return not labels.is_for_machines(node) and (marked or bool(resources.of_node(node, "capacity")))


def _settle(kubectl: Kubectl, chosen: Mapping[str, Host | None], timeout: int) -> list[Target]:
    """Wait for the plugin or the DRA driver, which may have been installed or changed a moment ago."""
    for left in wait.attempts(timeout, status.POLL_SECONDS):
        waited, running, nodes = timeout - left, plugins.find(kubectl), objects.nodes_by_name(kubectl)
        schedulers = kubectl.list("pods", labels=HAMI_SCHEDULER) if any(each.is_hami for each in running) else []
        schedules, targets = any(map(objects.is_ready, schedulers)), []
        daemon_sets = kubectl.list("daemonsets")
        drivers = dra_drivers.among(kubectl, daemon_sets)
        unserved = any(not plugins.on(running, [name]) for name in chosen)
        offers = Offers.read(kubectl, drivers) if drivers or unserved else Offers()
        for name, host in chosen.items():
            node, info = nodes.get(name, {"metadata": {"name": name}}), host.info if host else {}
            dra = offers.serving(node, [plugin.spec for plugin in running])
            described = info.get("gpus", ()), info.get("driver_version")
            targets.append(Target(node, plugins.on(running, [name]), schedules, *described, dra))
        # An Operator makes its plugin only once its own pods run.
        expected = running or offers.drivers or any("gpu-operator" in name_of(each) for each in daemon_sets)
        awaited = any(target.obstacle() for target in targets if not target.is_between_allocators)
        settled = all(plugin.is_observed for plugin in running) and not awaited
        if waited < NEW_LAYOUT_SECONDS and any(target.outdated("allocatable") for target in targets):
            settled = False
        if settled or (not expected and waited > NO_PLUGIN_SECONDS):
            break
    return targets


def _probes(kubectl: Kubectl, target: Target, classes: Sequence[str], runtime_class: str | None) -> list[Probe]:
    """Return a probe for each resource, which asks the way that a user's pod has to."""
    plugin = next(iter(target.plugins), None)
    node = Support.recorded(target.node)
    if not runtime_class and plugin and support.workload_class([node], plugin.strategies(target.name)):
        runtime_class = plugin.spec.get("runtimeClassName")
        runtime_class = runtime_class or next((name for name in reversed(objects.CLASSES) if name in classes), None)
    hami = bool(plugin and plugin.is_hami)
    shared = hami or bool(plugin and plugin.setting("CONFIG_FILE"))
    # A context takes memory from whoever shares the GPU.
    context = not (shared and resources.holders(kubectl, target.name))
    return [
        Probe(target.name, resource, runtime_class, context, HAMI_SHARE_MIB if hami and not node.in_mig_mode else None)
        for resource in resources.of_node(target.node)
    ]


def _claiming(node: str, offer: Offer, runtime_class: str | None) -> list[Probe]:
    """Return a probe for each class of device, and one with no claim."""
    claims = {
        name: Claim(offer.classes[name], tuple(devices), offer.makes_instances)
        for name, devices in offer.by_class.items()
        # To make an instance, the driver would put a whole GPU into MIG mode.
        if any(device.uuid for device in devices) or len(offer.by_class) == 1
    }
    claiming = [Probe(node, name, runtime_class, context=True, claim=claim) for name, claim in claims.items()]
    return [*claiming, Probe(node, None, None, context=False, cheats=False)]


def _result(kubectl: Kubectl, target: Target, pods: Runner) -> NodeResult:
    own = {probe: found for probe, found in pods.verdicts.items() if probe.node == target.name}
    overall = _overall(own) if own else Verdict(FAILED, target.obstacle())
    for pod in target.pods:
        if not objects.is_ready(pod) and (warning := status.last_warning(kubectl, pod)):
            overall = Verdict(FAILED, f"{overall.reason} ({warning})")
    result = NodeResult(target.name, overall.status, overall.reason, resources.of_node(target.node))
    if target.dra:
        counts = {name: len(devices) for name, devices in target.dra.by_class.items()}
        result = replace(result, allocatable=counts, allocator=allocator.DRA)
    elif target.is_between_allocators:
        result = replace(result, allocator=allocator.NEITHER)
    for probe, found in own.items():
        outcome = {"runtime_class": probe.runtime_class, "status": found.status}
        if probe.tests_isolation:
            result.cheats.append(outcome)
        else:
            asked = {"resource": probe.resource, "memory_mib": probe.memory_mib, "device": pods.devices.get(probe)}
            result.checks.append({**asked, **outcome})
    return result


def _overall(verdicts: Mapping[Probe, Verdict]) -> Verdict:
    """Return a node's verdict. One pod that got its GPU is enough, even if the other resources are all held."""
    worst = max(verdicts.values(), key=lambda found: STATUSES.index(found.status))
    ran = any(found.status in (PROVED, BUSY) for probe, found in verdicts.items() if not probe.tests_isolation)
    return Verdict(BUSY, worst.reason) if ran and worst.status == UNPROVED else worst


def _report(nodes: list[NodeResult], warnings: list[str], require_pods: bool) -> dict[str, Any]:
    counts = Counter(node.status for node in nodes)
    tally = ", ".join(f"{counts[each]} {each}" for each in STATUSES if counts[each] or each != UNPROVED)
    remarks = [f"{node.name}: {node.reason}" for each in STATUSES[:0:-1] for node in nodes if node.status == each]
    lines = [f"Nodes: {tally}; checked with pods.", *remarks[:10]]
    if untried := bool(require_pods and counts[UNPROVED]):
        by_dra = all(node.allocator == allocator.DRA for node in nodes if node.status == UNPROVED)
        changed = "DRA driver" if by_dra else "device plugin"
        lines.append(
            f"This run has changed the {changed}, and on an unproved node no pod could try it. The change stays. "
            "Free a GPU there, and run the playbook verify."
        )
    failed, results = bool(counts[FAILED]) or untried, list(map(asdict, nodes))
    return {"changed": False, "failed": failed, "msg": "\n".join(lines), "nodes": results, "warnings": warnings}
