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
from ..nodes import hosts, labels, resources
from ..nodes.hosts import Host
from . import probes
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

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def classes(self) -> list[str]:
        """Return the runtime classes of its plugins' pods."""
        return [plugin.spec.get("runtimeClassName", "") for plugin in self.plugins]

    def outdated(self, kind: str) -> list[str]:
        """Return the resources that its GPUs do not have with their present MIG layout."""
        if not self.gpus:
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
        names = sorted({*matched, *(name_of(node) for node in nodes if params["discover"] and _has_gpus(node))})
    if not names:
        sought = (
            f"matches {params['selector']}" if params["selector"] else f"has the label {labels.PRESENT} or offers a GPU"
        )
        raise Refused(f"No node {sought}, so nothing was proved.")
    return {name: matched.get(name) for name in names}, warnings


def _has_gpus(node: Object) -> bool:
    marked = any(objects.labels_of(node).get(label) == "true" for label in GPU_NODE_LABELS)
    return not labels.is_for_machines(node) and (marked or bool(resources.of_node(node, "capacity")))


def _settle(kubectl: Kubectl, chosen: Mapping[str, Host | None], timeout: int) -> list[Target]:
    """Wait for the plugin, which may have been installed or changed a moment ago."""
    for left in wait.attempts(timeout, status.POLL_SECONDS):
        waited, running, nodes = timeout - left, plugins.find(kubectl), objects.nodes_by_name(kubectl)
        schedulers = kubectl.list("pods", labels=HAMI_SCHEDULER) if any(each.is_hami for each in running) else []
        schedules, targets = any(map(objects.is_ready, schedulers)), []
        for name, host in chosen.items():
            node = nodes.get(name, {"metadata": {"name": name}})
            targets.append(Target(node, plugins.on(running, [name]), schedules, host.info["gpus"] if host else ()))
        # An Operator makes its plugin only once its own pods run.
        expected = running or any("gpu-operator" in name_of(each) for each in kubectl.list("daemonsets"))
        settled = all(plugin.is_observed for plugin in running) and not any(target.obstacle() for target in targets)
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


def _result(kubectl: Kubectl, target: Target, pods: Runner) -> NodeResult:
    own = {probe: found for probe, found in pods.verdicts.items() if probe.node == target.name}
    overall = _overall(own) if own else Verdict(FAILED, target.obstacle())
    for pod in (plugin.pods[target.name] for plugin in target.plugins):
        if not objects.is_ready(pod) and (warning := status.last_warning(kubectl, pod)):
            overall = Verdict(FAILED, f"{overall.reason} ({warning})")
    result = NodeResult(target.name, overall.status, overall.reason, resources.of_node(target.node))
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
        lines.append(
            "This run has changed the device plugin, and on an unproved node no pod could try it. The change stays. "
            "Free a GPU there, and run the playbook verify."
        )
    failed, results = bool(counts[FAILED]) or untried, list(map(asdict, nodes))
    return {"changed": False, "failed": failed, "msg": "\n".join(lines), "nodes": results, "warnings": warnings}
