"""Read Kubernetes objects, patch nodes, and create the few objects that every set-up needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..._core.errors import Failed, Refused
from ..._core.names import OWNER
from ..._core.plan import Plan
from .kubectl import ConflictError, Kubectl, Object, json_file

MANAGED_BY = "app.kubernetes.io/managed-by"
HELM_RELEASE = "meta.helm.sh/release-name"
PATCH_ATTEMPTS = 5
CDI_CLASS = "nvidia-cdi"
CLASSES = ("nvidia", CDI_CLASS)
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def dig(data: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return default if data is None else data


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Object) -> str:
    return str(item["metadata"]["namespace"])


def qualified_name(item: Object) -> str:
    return f"{namespace_of(item)}/{name_of(item)}"


def annotation_of(item: Object | None, key: str, default: str | None = None) -> Any:
    return dig(item, "metadata", "annotations", key, default=default)


def labels_of(item: Object) -> dict[str, str]:
    return dict(dig(item, "metadata", "labels", default={}))


def controller_of(pod: Object) -> Object:
    references = dig(pod, "metadata", "ownerReferences", default=[])
    return next((each for each in references if each.get("controller")), {})


def has_labels(item: Object, selector: Mapping[str, str]) -> bool:
    return selector.items() <= labels_of(item).items()


def condition(item: Object, kind: str) -> Object:
    return next((each for each in dig(item, "status", "conditions", default=[]) if each["type"] == kind), {})


def container_statuses(pod: Object) -> list[Object]:
    """Return the statuses in the order in which the containers start."""
    keys = ("initContainerStatuses", "containerStatuses")
    return [each for key in keys for each in dig(pod, "status", key, default=[])]


def is_ready(item: Object) -> bool:
    return condition(item, "Ready").get("status") == "True" and not dig(item, "metadata", "deletionTimestamp")


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(_LABEL, name):
        raise Refused(f"{name!r} cannot be {what}: use up to 63 lower-case letters, digits and inner hyphens.")
    return name


def check_pair(key: str, value: str, what: str) -> None:
    if not re.fullmatch(rf"({_LABEL}(\.{_LABEL})*/)?{_VALUE}", key) or not re.fullmatch(f"({_VALUE})?", value):
        raise Refused(
            f"{key}={value} is not a valid {what}: a name, which may follow a domain and a slash, and a value have up "
            "to 63 letters, digits and inner '-', '_' or '.'."
        )


def make(api_version: str, kind: str, name: str, namespace: str | None = None, /, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": {MANAGED_BY: OWNER}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def runtime_class(name: str) -> Object:
    return make("node.k8s.io/v1", "RuntimeClass", name, handler=name)


def namespace(name: str) -> Object:
    """Return a namespace of the privileged level, which alone lets device plugins mount host paths."""
    item = make("v1", "Namespace", name)
    item["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged"
    return item


def missing_classes(kubectl: Kubectl, names: Sequence[str]) -> list[Object]:
    """Return the classes to create. One that exists stays, because K3s and the GPU Operator write theirs again."""
    found = {name_of(item): item["handler"] for item in kubectl.list("runtimeclasses")}
    for name in names:
        if found.get(name, name) != name:
            raise Refused(
                f"The RuntimeClass {name} exists with the handler {found[name]}, not {name}. A handler cannot be "
                f"changed, and pods may rely on this one. If none does, run `kubectl delete runtimeclass {name}`."
            )
    return [runtime_class(name) for name in names if name not in found]


def plan_create(kubectl: Kubectl, items: Sequence[Object]) -> Plan:
    """Plan to create objects. The server tries it first, so that a missing right is found before any change."""
    plan = Plan()
    if items:
        kubectl.send("create", items, "--dry-run=server")
    for item in items:
        plan.add(f"create {item['kind']} {name_of(item)}", partial(kubectl.send, "create", [item]))
    return plan


def nodes_by_name(kubectl: Kubectl) -> dict[str, Object]:
    return {name_of(node): node for node in kubectl.list("nodes")}


def live_pods(kubectl: Kubectl, node: str | None = None) -> Sequence[Object]:
    """Return the pods that have not ended, of one node or of all."""
    where = f"spec.nodeName={node}" if node else "spec.nodeName!="
    return kubectl.list("pods", fields=f"{where},status.phase!=Succeeded,status.phase!=Failed")


def patch_node(kubectl: Kubectl, name: str, patch: Object, *flags: str) -> None:
    with json_file(patch) as path:
        kubectl.run("patch", "node", name, "--type=merge", f"--patch-file={path}", *flags)


def update_node(kubectl: Kubectl, node: Object, make_patch: Callable[[Object], Object], *flags: str) -> bool:
    """Patch a node, and read it again after a conflict. Return whether there was anything to send."""
    name = name_of(node)
    for _attempt in range(PATCH_ATTEMPTS):
        patch = make_patch(node)
        if not patch:
            return False
        try:
            patch_node(kubectl, name, patch, *flags)
            return True
        except ConflictError:
            node = kubectl.get("node", name) or node
    raise Failed(f"The node {name} changed {PATCH_ATTEMPTS} times while it was being patched. Run again.")
