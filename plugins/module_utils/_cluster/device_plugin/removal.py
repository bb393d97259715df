"""Remove our labels and taints from nodes, and with the last node or pool the objects that all of them share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._core import wait
from ..._core.plan import Plan
from ..client import objects, owned, status
from ..client.kubectl import Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, dig, labels_of, name_of, namespace_of
from ..nodes import hosts, labels_and_taints
from . import guards, plugins, previous_run
from .charts import CHARTS
from .release import Release

CONTENTS = "pods,daemonsets,deployments,statefulsets,jobs,cronjobs,services,configmaps,secrets,persistentvolumeclaims"
HARM = "Without the set-up a container does not get its GPU again after a restart"
LEAVE_SECONDS = 90


def plan(params: dict[str, Any]) -> Plan:
    kubectl = Kubectl.of(params)
    nodes = objects.nodes_by_name(kubectl)
    matched, warnings = hosts.match([hosts.Host.of(entry) for entry in params["nodes"]], list(nodes.values()))
    result, shared = Plan(warnings=warnings), Plan()
    running = plugins.find(kubectl)
    # A node that was labelled through manifests, or by feature discovery, has no annotation of ours.
    served = {node for plugin in running for node in plugin.pods}
    if not any(is_annotated(node) or name in served for name, node in nodes.items() if name not in matched):
        pools = owned.of_pools(kubectl)
        unused = [name for name in objects.CLASSES if not (pools and name == objects.CDI_CLASS)]
        classes = [kubectl.get("runtimeclass", name) for name in unused]
        ours = previous_run.find_release(kubectl, params, [each for each in running if not each.selects_pools])
        release = ours or Release.of(kubectl, CHARTS[params["plugin"] or "nvidia"], params)
        serves_pools = any(namespace_of(item) == release.namespace for item in pools)
        shared = owned.plan_delete(kubectl, classes) if serves_pools else plan_shared(kubectl, [release], classes)
    result.extend(
        labels_and_taints.plan(
            kubectl, [(nodes[name], labels_and_taints.NONE) for name in matched], allow_disruption=False
        )
    )
    result.extend(shared)
    if result.steps:
        guards.require_idle(kubectl, nodes if shared.steps else matched, HARM, params["allow_disruption"])
        pods = [pod for plugin in running for node, pod in plugin.pods.items() if node in matched]
        result.add("wait for the device plugin to leave", partial(_await_gone, kubectl, pods))
    return result


def is_annotated(node: Object) -> bool:
    return bool(annotation_of(node, labels_and_taints.ANNOTATION))


def plan_shared(kubectl: Kubectl, releases: Sequence[Release], items: Sequence[Object | None]) -> Plan:
    """Plan to remove what is ours of these releases, their namespace and these objects."""
    result, namespace = Plan(), releases[0].namespace
    installed = [release for release in releases if release.may_exist() and release.is_ours]
    for release in installed:
        result.extend(release.plan_uninstall())
    if not any(_is_anothers(item, installed) for item in kubectl.list(CONTENTS, namespace)):
        items = [*items, kubectl.get("namespace", namespace)]
    result.extend(owned.plan_delete(kubectl, items))
    return result


def _is_anothers(item: Object, releases: list[Release]) -> bool:
    """Return whether deleting the namespace would delete somebody else's object with this one."""
    names = {release.name for release in releases}
    labels = labels_of(item)
    claims = (
        annotation_of(item, HELM_RELEASE),
        labels.get("app.kubernetes.io/instance"),
        labels.get("name") if labels.get("owner") == "helm" else None,
    )
    made_for_another = dig(item, "metadata", "ownerReferences") or name_of(item) == "kube-root-ca.crt"
    return not (owned.is_ours(item) or made_for_another or names.intersection(claims))


def _await_gone(kubectl: Kubectl, pods: Sequence[Object]) -> Plan:
    """Wait for the plugin's pods to leave, since they keep the GPUs open. That is no change, so it returns no step."""
    staying = list(pods)

    def first_staying() -> str | None:
        while staying and not kubectl.get("pod", name_of(staying[0]), namespace_of(staying[0])):
            staying.pop(0)
        return name_of(staying[0]) if staying else None

    name = wait.until_clear(first_staying, LEAVE_SECONDS, status.POLL_SECONDS)
    return Plan(warnings=[f"The device plugin's pod {name} does not leave by itself."] if name else [])
