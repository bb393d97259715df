"""Remove, with the last node or pool, the objects that all of them share."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core import wait
from ..._core.plan import Plan
from ..client import objects, owned, status
from ..client.kubectl import Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, dig, labels_of, name_of, namespace_of
from ..nodes import labels_and_taints
from .release import Release

CONTENTS = "pods,daemonsets,deployments,statefulsets,jobs,cronjobs,services,configmaps,secrets,persistentvolumeclaims"
HARM = "Without the set-up a container does not get its GPU again after a restart"
LEAVE_SECONDS = 90


def plan_last(kubectl: Kubectl, release: Release, beside: Sequence[Release]) -> Plan:
    """Plan what goes with the last node: the plugin's release, those `beside` it, their namespaces and the classes."""
    pools = owned.of_pools(kubectl)
    unused = [name for name in objects.CLASSES if not (pools and name == objects.CDI_CLASS)]
    classes = [kubectl.get("runtimeclass", name) for name in unused]
    serves_pools = any(namespace_of(item) == release.namespace for item in pools)
    releases, result = [*beside, *([] if serves_pools else [release])], Plan()
    for namespace in dict.fromkeys(each.namespace for each in releases):
        result.extend(plan_shared(kubectl, [each for each in releases if each.namespace == namespace], []))
    result.extend(owned.plan_delete(kubectl, classes))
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


def await_gone(kubectl: Kubectl, pods: Sequence[Object], whose: str = "The device plugin") -> Plan:
    """Wait for the plugin's pods to leave, since they keep the GPUs open. That is no change, so it returns no step."""
    staying = list(pods)

    def first_staying() -> str | None:
        while staying and not kubectl.get("pod", name_of(staying[0]), namespace_of(staying[0])):
            staying.pop(0)
        return name_of(staying[0]) if staying else None

    name = wait.until_clear(first_staying, LEAVE_SECONDS, status.POLL_SECONDS)
    return Plan(warnings=[f"{whose}'s pod {name} does not leave by itself."] if name else [])
