"""Take our marks off nodes, and with the last node or pool the objects that all of them share."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._core.plan import Plan
from ..client import objects, owned
from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, labels_of, name_of
from ..nodes import hosts, labels_and_taints
from . import guards, plugins, previous_run
from .charts import CHARTS
from .release import Release

CONTENTS = "pods,daemonsets,deployments,statefulsets,jobs,cronjobs,services,configmaps,secrets,persistentvolumeclaims"
HARM = "Without the set-up a container does not get its GPU again after a restart"
LEAVE_SECONDS = 90


def plan(params: dict[str, Any]) -> Plan:
    kubectl = Kubectl.of(params)
    nodes = {name_of(node): node for node in kubectl.list("nodes")}
    matched, warnings = hosts.match([hosts.Host.of(entry) for entry in params["nodes"]], list(nodes.values()))
    result, shared = Plan(warnings=warnings), Plan()
    running = plugins.find(kubectl)
    # A node that was labelled through manifests, or by feature discovery, has no annotation of ours.
    served = {node for plugin in running for node in plugin.pods}
    if not any(is_marked(node) or name in served for name, node in nodes.items() if name not in matched):
        pools = owned.of_pools(kubectl)
        unused = [name for name in objects.CLASSES if not (pools and name == objects.CDI_CLASS)]
        classes = [kubectl.get("runtimeclass", name) for name in unused]
        ours = previous_run.find_release(kubectl, params, [each for each in running if not each.selects_pools])
        release = ours or Release.of(kubectl, CHARTS[params["plugin"] or "nvidia"], params)
        serves_pools = any(item["metadata"]["namespace"] == release.namespace for item in pools)
        shared = owned.plan_delete(kubectl, classes) if serves_pools else plan_shared(kubectl, [release], classes)
    result.extend(
        labels_and_taints.plan(
            kubectl, [(nodes[name], labels_and_taints.NONE) for name in matched], allow_disruption=False
        )
    )
    result.extend(shared)
    if result.steps and not params["allow_disruption"]:
        guards.require_idle(kubectl, nodes if shared.steps else matched, HARM)
    if result.steps:
        pods = [pod for plugin in running for node, pod in plugin.pods.items() if node in matched]
        result.add("wait for the device plugin to leave", partial(_await_gone, kubectl, pods))
    return result


def is_marked(node: Object) -> bool:
    return bool(dig(node, "metadata", "annotations", labels_and_taints.ANNOTATION))


def plan_shared(kubectl: Kubectl, releases: Sequence[Release], items: Sequence[Object | None]) -> Plan:
    """Of these, and of the releases' namespace, what is ours."""
    result, namespace = Plan(), releases[0].namespace
    installed = [release for release in releases if release.may_exist() and release.is_ours]
    for release in installed:
        result.extend(release.plan_uninstall())
    if not any(_is_anothers(item, installed) for item in kubectl.list(CONTENTS, namespace)):
        items = [*items, kubectl.get("namespace", namespace)]
    result.extend(owned.plan_delete(kubectl, items))
    return result


def _is_anothers(item: Object, releases: list[Release]) -> bool:
    """Deleting the namespace would delete this too."""
    names = {release.name for release in releases}
    labels = labels_of(item)
    claims = (
        dig(item, "metadata", "annotations", "meta.helm.sh/release-name"),
        labels.get("app.kubernetes.io/instance"),
        labels.get("name") if labels.get("owner") == "helm" else None,
    )
    made_for_another = dig(item, "metadata", "ownerReferences") or name_of(item) == "kube-root-ca.crt"
    return not (owned.is_ours(item) or made_for_another or names.intersection(claims))


def _await_gone(kubectl: Kubectl, pods: Sequence[Object]) -> Plan:
    """A plugin's pod keeps the GPUs open. The plan has no steps, since waiting is no change."""
    deadline = time.monotonic() + LEAVE_SECONDS
    for pod in pods:
        while kubectl.get("pod", name_of(pod), pod["metadata"]["namespace"]):
            if time.monotonic() > deadline:
                return Plan(warnings=[f"The device plugin's pod {name_of(pod)} does not leave by itself."])
            time.sleep(1)
    return Plan()
