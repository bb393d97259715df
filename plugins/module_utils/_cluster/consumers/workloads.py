"""Label each node of a cluster with its workload, and notice who would undo our work."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..._core import consent
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..client import objects
from ..client.kubectl import Kubectl, Object, before_any_change
from ..client.objects import dig, labels_of, patch_node
from ..device_plugin.charts import CHARTS
from ..nodes import hosts, labels, labels_and_taints
from ..nodes.hosts import Host, grouped, listing
from ..nodes.labels_and_taints import NodeRecord, nfd_labels, record_of
from . import kubevirt, offers

POLICIES = "clusterpolicies.nvidia.com"
# The Operator's parts that act on a node with this workload.
RIVALS = {labels.VGPU: ("vgpuManager", "vgpuDeviceManager"), labels.PASSTHROUGH: ("vfioManager",)}
MIG_CONFIG = "nvidia.com/mig.config"
VENDOR_VFIO = f"the vGPUs use vendor VFIO. {kubevirt.NO_VALIDATION} {kubevirt.NEEDS_VERSION}"
NO_VGPU = "there is no vGPU, so the GPU Operator's validator would wait for ever. Set nvidia_vgpu_layout."
NO_PLUGIN = (
    "the GPU Operator's plugin offers whole GPUs only on a vm-passthrough node that passes all of its GPUs through, "
    "or beside mdevs. Set nvidia_consumers_device_plugin to kubevirt."
)
VARIANT_DRIVER = (
    "KubeVirt itself offers only GPUs that are bound to vfio-pci, not to a variant of it. "
    "Set nvidia_consumers_device_plugin to operator."
)


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    with before_any_change():
        plan = _plan(Kubectl.of(params), params)
    if not check:
        plan.apply()
    return plan.report()


def kubevirt_info(params: dict[str, Any], _check: bool) -> dict[str, Any]:
    """Run the _gpu_kubevirt_info module."""
    plan = Plan()
    found = _readable(Kubectl.of(params), [kubevirt.KUBEVIRT], plan)
    known = {"spared": kubevirt.spared(found[kubevirt.KUBEVIRT])} if found else {}
    return {"changed": False, "warnings": plan.warnings, **known}


def patch(node: Object, workload: str) -> Object:
    """Return the patch for a workload. A node for machines loses our labels that describe GPUs or call a plugin."""
    had, present = record_of(node), labels_of(node)
    calling = {key for chart in CHARTS.values() for key in chart.node_labels}
    for_containers = [key for key in had["labels"] if key in calling or labels.DESCRIBING.fullmatch(key)]
    stale = [] if workload == labels.CONTAINER else for_containers
    relabel: dict[str, str | None] = {key: None for key in stale if key in present and key not in nfd_labels(node)}
    if present.get(labels.WORKLOAD) != workload:
        relabel[labels.WORKLOAD] = workload
    now: NodeRecord = {**had, "labels": sorted({*had["labels"], labels.WORKLOAD} - set(stale))}
    metadata: Object = {"labels": relabel} if relabel else {}
    if now != had:
        metadata["annotations"] = labels_and_taints.annotation(now)
    return {"metadata": metadata} if metadata else {}


def _plan(kubectl: Kubectl, params: dict[str, Any]) -> Plan:
    given = {entry["host"]: entry for entry in params["nodes"]}
    nodes = objects.nodes_by_name(kubectl)
    matched, outside = hosts.match([Host.of(entry) for entry in given.values()], list(nodes.values()))
    members = {name: given[host.name] for name, host in matched.items()}
    plan = Plan(warnings=list(outside))
    offered = {name: offers.of_host(entry["gpus"]) for name, entry in members.items()}
    wanted = {name: workload_of(entry) for name, entry in members.items()}
    partitioned = [name for name, entry in members.items() if _has_mig(entry) and wanted[name] == labels.CONTAINER]
    machines = any(offered.values()) or set(wanted.values()) != {labels.CONTAINER}
    asked = [kubevirt.KUBEVIRT, kubevirt.HYPERCONVERGED, POLICIES] if machines else [POLICIES] if partitioned else []
    found = _readable(kubectl, asked, plan)
    virt, converged, policy = map(found.get, (kubevirt.KUBEVIRT, kubevirt.HYPERCONVERGED, POLICIES))
    # Without the GPU Operator, only KubeVirt can offer the devices.
    likely = "kubevirt" if virt and POLICIES in found and not policy else "operator"
    operator = (likely if params["device_plugin"] in (None, "auto") else params["device_plugin"]) == "operator"
    plan.warnings += device_warnings(list(members.values()), operator)
    losing = [
        name
        for name in members
        if virt and any(offer.kind == offers.MDEV and kubevirt.deletes(virt, offer.name) for offer in offered[name])
    ]
    if losing:
        raise Refused(
            f"{kubevirt.DELETES} This cluster's lacks it, and {listing(losing)} would lose vGPUs. Apply the patches "
            "that nvidia_consumers_output_dir writes with nvidia_consumers_apply=false, and run again."
        )
    if policy:
        plan.warnings += _check_operator(policy, wanted, partitioned, nodes, params["allow_disruption"])
    kinds = {offer.kind for each in offered.values() for offer in each}
    if virt and POLICIES in found and kinds - {offers.VENDOR_VFIO}:
        plan.warnings += _check_plugin(policy, operator)
    for name, workload in wanted.items():
        if change := patch(nodes[name], workload):
            if not plan.steps:
                patch_node(kubectl, name, change, "--dry-run=server")
            diff = labels_and_taints.diff(nodes[name], change)
            plan.add(f"label the node {name} for {workload}", partial(patch_node, kubectl, name, change), diff)
    plan.result["cluster"] = {
        "node_names": {host.name: name for name, host in matched.items()},
        "device_plugin": likely,
        "kubevirt": virt,
        "hyperconverged": converged,
    }
    return plan


def _has_mig(entry: dict[str, Any]) -> bool:
    return any(gpu["mig"]["mode"] == "enabled" for gpu in entry["gpus"]["devices"])


def _readable(kubectl: Kubectl, kinds: Sequence[str], plan: Plan) -> dict[str, Object | None]:
    """Return the one object of each kind, or None if there is none. Leave out a kind that the user may not list."""
    found: dict[str, Object | None] = {}
    for kind in kinds:
        try:
            found[kind] = next(map(_essence, kubectl.list(kind)), None)
        except Failed as error:
            if re.search("[Ff]orbidden", str(error)):
                plan.warnings.append(f"The cluster's user may not list {kind}, so their settings were not checked.")
            elif "doesn't have a resource type" in str(error):
                found[kind] = None
            else:
                raise
    return found


def _essence(item: Object) -> Object:
    metadata = {key: item["metadata"].get(key) for key in ("name", "namespace")}
    return {"metadata": metadata, "spec": item.get("spec") or {}}


def _check_operator(
    policy: Object, wanted: Mapping[str, str], partitioned: Sequence[str], nodes: Mapping[str, Object], allowed: bool
) -> list[str]:
    """Object to an Operator that would undo our work. `partitioned` names the container nodes in MIG mode."""
    advice = "Give it the values that nvidia_consumers_output_dir writes"
    sandbox = dig(policy, "spec", "sandboxWorkloads", "enabled")
    default = dig(policy, "spec", "sandboxWorkloads", "defaultWorkload", default=labels.CONTAINER)
    found = []

    def object_to(problem: str, names: Sequence[str]) -> None:
        starting = any(labels_of(nodes[name]).get(labels.WORKLOAD, default) != wanted[name] for name in names)
        if sandbox and starting:
            consent.require_disruption(allowed, problem, f"{advice} in a run that names no cluster")
        found.append(f"{problem} {advice}.")

    for workload, parts in RIVALS.items():
        names = [name for name in wanted if wanted[name] == workload]
        rivals = [part for part in parts if dig(policy, "spec", part, "enabled")]
        if names and not sandbox:
            object_to(
                f"The GPU Operator has sandboxWorkloads off, so it sets up {listing(names)} for containers.", names
            )
        elif names and rivals:
            object_to(f"The GPU Operator has {' and '.join(rivals)} on, which would take over {listing(names)}.", names)
    # Unlike the other parts this one is on unless it is turned off, and it has a config for nodes that name none.
    if dig(policy, "spec", "migManager", "enabled", default=True):
        config = dig(policy, "spec", "migManager", "config", "default")
        names = [name for name in partitioned if labels_of(nodes[name]).get(MIG_CONFIG, config) == "all-disabled"]
        if names:
            object_to(f"The GPU Operator has migManager on, which would turn MIG off on {listing(names)}.", names)
    return found


def _check_plugin(policy: Object | None, expected: bool) -> list[str]:
    """Return a warning unless exactly one of NVIDIA's plugin and KubeVirt would offer a device."""
    runs = (
        dig(policy, "spec", "sandboxWorkloads", "enabled")
        and dig(policy, "spec", "sandboxDevicePlugin", "enabled")
        and dig(policy, "spec", "sandboxWorkloads", "mode", default="kubevirt") == "kubevirt"
    )
    if expected and not runs:
        return [
            "No GPU Operator runs its sandbox device plugin for KubeVirt in this cluster, so nothing would offer the "
            "devices. Turn it on, or set nvidia_consumers_device_plugin to kubevirt."
        ]
    if runs and not expected:
        return [
            "The GPU Operator runs its sandbox device plugin, so it and KubeVirt would both offer the devices. "
            "Turn it off, or set nvidia_consumers_device_plugin to operator."
        ]
    return []


def described(entry: dict[str, Any]) -> dict[str, Any]:
    if not {"hostname", "workload", "devices", "pci_names"} <= set(entry["gpus"]):
        raise Refused(f"The gpus of {entry['host']} are not what the role nvidia_consumers reads from a node.")
    return dict(entry["gpus"])


def workload_of(entry: dict[str, Any]) -> str:
    had = described(entry)["workload"]
    return str(had if entry.get("workload") in (None, "auto") else entry["workload"])


def device_warnings(entries: Sequence[dict[str, Any]], operator: bool) -> list[str]:
    """Warn of devices that would not reach a machine through KubeVirt. `operator` is whether its plugin is to serve."""
    return grouped((entry["host"], problem) for entry in entries for problem in _problems(entry, operator))


def _problems(entry: dict[str, Any], operator: bool) -> Iterator[str]:
    workload, gpus = workload_of(entry), entry["gpus"]["devices"]
    kinds = {offer.kind for offer in offers.of_host(entry["gpus"])}
    whole = [gpu for gpu in gpus if offers.passed_through(gpu)]
    # The plugin starts only on a node for machines, and only once the validator has passed there.
    starts = {labels.VGPU: offers.MDEV in kinds, labels.PASSTHROUGH: whole == gpus}.get(workload)
    if offers.VENDOR_VFIO in kinds:
        yield VENDOR_VFIO
    if operator and workload == labels.VGPU and kinds <= {offers.WHOLE} and not offers.undescribed(entry["gpus"]):
        yield NO_VGPU
    if operator and whole and not starts:
        yield NO_PLUGIN
    if not operator and any(gpu["driver"] != "vfio-pci" for gpu in whole):
        yield VARIANT_DRIVER
