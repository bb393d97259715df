"""Find the config file that NVIDIA's device plugin reads on each node, in the ConfigMap that supplies it."""

from __future__ import annotations

import posixpath
from collections.abc import Collection

from ..._core import yaml_reader
from ..._core.errors import GpuError
from ..._node.runtimes.plugin_settings import stated
from ..client.kubectl import ForbiddenError, Kubectl, Object
from ..client.objects import dig, labels_of, name_of, namespace_of


def read(kubectl: Kubectl, daemon_set: Object, container: Object, nodes: Collection[str]) -> dict[str, Object]:
    """Return the config of each node, and leave out a node whose config cannot be told."""
    path = stated(container, "CONFIG_FILE")
    if not path or not nodes:
        return {}
    pod, namespace = daemon_set["spec"]["template"]["spec"], namespace_of(daemon_set)
    manager = next((each for each in pod["containers"] if stated(each, "CONFIG_FILE_DST") == path), None)
    try:
        if manager is None:
            folder, name = posixpath.split(path)
            texts = dict.fromkeys(nodes, _files(kubectl, namespace, pod, container, folder).get(name))
        else:
            files = _files(kubectl, namespace, pod, manager, stated(manager, "CONFIG_FILE_SRCDIR") or "")
            found = (node for node in kubectl.list("nodes") if name_of(node) in nodes)
            texts = {name_of(node): _selected(manager, files, node) for node in found}
    except ForbiddenError:
        return {}
    parsed = {text: parse(text) for text in set(texts.values())}
    return {node: config for node, text in texts.items() if (config := parsed[text]) is not None}


def _files(kubectl: Kubectl, namespace: str, pod: Object, container: Object, folder: str) -> dict[str, str]:
    """Return the files that ConfigMaps put into one folder of a container, by name."""
    sources = {volume.get("name"): volume.get("configMap") for volume in pod.get("volumes", [])}
    folder, files = posixpath.normpath(folder), {}
    for mount in container.get("volumeMounts", []):
        source, target, part = sources.get(mount["name"]), posixpath.normpath(mount["mountPath"]), mount.get("subPath")
        if not source or folder != (posixpath.dirname(target) if part else target):
            continue
        data = dig(kubectl.get("configmap", source["name"], namespace), "data", default={})
        if source.get("items"):
            data = {item["path"]: data[item["key"]] for item in source["items"] if item["key"] in data}
        if part:
            data = {posixpath.basename(target): data[part]} if part in data else {}
        files.update(data)
    return files


def _selected(manager: Object, files: dict[str, str], node: Object) -> str | None:
    """Return the file that the config-manager sidecar picks for a node."""
    name = labels_of(node).get(stated(manager, "NODE_LABEL") or "") or stated(manager, "DEFAULT_CONFIG")
    if name or not files:
        return files.get(name or "")
    only = next(iter(files.values())) if len(files) == 1 else None
    fallbacks = {"named": files.get("default"), "single": only, "empty": ""}
    tried = map(fallbacks.get, (stated(manager, "FALLBACK_STRATEGIES") or "").split(","))
    return next((text for text in tried if text is not None), None)


def parse(text: str | None) -> Object | None:
    try:
        config = None if text is None else yaml_reader.load(text, typed=True) or {}
    except GpuError:
        return None
    return config if isinstance(config, dict) else None
