"""Find the NVIDIA device plugins that run in a cluster, whoever installed them, and their config on each node."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._core import versions, yaml_reader
from ..._core.errors import GpuError, Refused
from ..._node.runtimes import plugin_settings
from ..._node.runtimes.plugin_settings import PluginSettings, stated
from ..client import status
from ..client.kubectl import ForbiddenError, Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, dig, labels_of, name_of, namespace_of
from ..nodes.hosts import listing

GKE_OPT_OUT = "gke-no-default-nvidia-gpu-device-plugin"
# From these releases on, an image's CDI specs have a hook that toolkit 1.17 does not know.
NEW_HOOKS = {"k8s-device-plugin": "0.18", "hami": "2.7"}
NEW_HOOK = "disable-device-node-modification"


@dataclass(frozen=True)
class Plugin(status.Daemon):
    configs: Mapping[str, Object] = field(default_factory=dict)
    """This is the config file on each node, where it has one that could be read."""

    @property
    def container(self) -> Object:
        """Return the plugin's own container, which mounts kubelet's folder, as its sidecars do not."""
        containers: list[Object] = self.spec["containers"]
        for each in containers:
            if any(plugin_settings.is_kubelets_folder(mount["mountPath"]) for mount in each.get("volumeMounts", [])):
                return each
        return containers[0]

    def settings(self, node: str = "") -> PluginSettings:
        """Return its settings. Given a node, the config file there counts too."""
        return PluginSettings(self.container, self.configs.get(node))

    def setting(self, name: str, node: str = "") -> str | None:
        return self.settings(node).get(name)

    def strategies(self, node: str) -> list[str]:
        return self.settings(node).strategies

    def needs_new_toolkit(self, node: str) -> bool:
        """Return whether a CDI spec of its own would have the node's toolkit run a hook that came with 1.18."""
        name, _colon, tag = self.container.get("image", "").partition("@")[0].rpartition("/")[2].partition(":")
        version = versions.find(tag)
        if name not in NEW_HOOKS or not version or versions.key(version) < versions.key(NEW_HOOKS[name]):
            return False
        disabled = set((self.setting("CDI_DISABLE_HOOKS") or "").split(","))
        hook = self.setting("NVIDIA_CDI_HOOK_PATH", node) or self.setting("NVIDIA_CTK_PATH") or ""
        # The GPU Operator's own toolkit is in a folder of that name.
        return not disabled & {"all", NEW_HOOK} and "/toolkit/" not in hook

    @property
    def has_sys_admin(self) -> bool:
        """Return whether NVIDIA's runtime gives the plugin itself its GPUs on a node with strict allocation."""
        return grants_sys_admin(self.container.get("securityContext"))

    @property
    def is_hami(self) -> bool:
        return labels_of(self.daemon_set).get("app.kubernetes.io/component") == "hami-device-plugin"

    @property
    def cluster_policy(self) -> str | None:
        """Return the name of the GPU Operator's policy, if the Operator has made this plugin."""
        owners = self.daemon_set["metadata"].get("ownerReferences", [])
        return next((owner.get("name", "") for owner in owners if owner["kind"] == "ClusterPolicy"), None)

    @property
    def chart(self) -> str:
        """Return the value of nvidia_kubernetes_plugin that stands for this kind of plugin."""
        return "hami" if self.is_hami else "nvidia" if self.cluster_policy is None else "operator"

    @property
    def selects_pools(self) -> bool:
        """Return whether it is for the GKE pools that gke_cos sets up."""
        return GKE_OPT_OUT in self.spec.get("nodeSelector", {})

    def selects(self, labels: Mapping[str, str]) -> bool:
        """Return whether its node selector lets it run on a node with these labels."""
        return bool(self.spec.get("nodeSelector", {}).items() <= labels.items())

    @property
    def is_observed(self) -> bool:
        """Return whether the DaemonSet's controller has seen its last change."""
        return bool(dig(self.daemon_set, "status", "observedGeneration") == self.daemon_set["metadata"]["generation"])

    def is_from(self, release: str, namespace: str) -> bool:
        by_release = annotation_of(self.daemon_set, HELM_RELEASE) == release
        return namespace_of(self.daemon_set) == namespace and (by_release or self.cluster_policy is not None)

    def is_current(self, pod: Object) -> bool:
        """Return whether the pod is of the DaemonSet's present template, or will not be replaced by itself."""
        wanted = annotation_of(self.daemon_set, "deprecated.daemonset.template.generation")
        manual = dig(self.daemon_set, "spec", "updateStrategy", "type") == "OnDelete"
        # After a change that was taken back, a pod has the right template under an older number.
        counts = self.daemon_set.get("status", {})
        done = self.is_observed and counts.get("updatedNumberScheduled") == counts.get("desiredNumberScheduled")
        return bool(manual or done or labels_of(pod).get("pod-template-generation", wanted) == wanted)


def grants_sys_admin(context: Object | None) -> bool:
    added = {str(name).upper().removeprefix("CAP_") for name in dig(context, "capabilities", "add", default=[])}
    return bool(dig(context, "privileged") or added & {"SYS_ADMIN", "ALL"})


def find(kubectl: Kubectl) -> list[Plugin]:
    found = [Plugin(item, status.pods_of(kubectl, item)) for item in kubectl.list("daemonsets") if is_plugin(item)]
    return [replace(each, configs=_configs(kubectl, each.daemon_set, each.container, each.pods)) for each in found]


def is_plugin(daemon_set: Object) -> bool:
    spec = daemon_set["spec"]["template"]["spec"]
    paths = (dig(volume, "hostPath", "path", default="") for volume in spec.get("volumes", []))
    names = [name_of(daemon_set), *(each.get("command", [""])[0] for each in spec["containers"])]
    registers = any(map(plugin_settings.is_kubelets_folder, paths))
    return registers and plugin_settings.is_for_gpus((each["image"] for each in spec["containers"]), names)


def on(plugins: Sequence[Plugin], nodes: Collection[str]) -> list[Plugin]:
    return [plugin for plugin in plugins if any(node in nodes for node in plugin.pods)]


def refuse_rivals(plugins: Sequence[Plugin], nodes: Collection[str], release: str, namespace: str) -> None:
    for plugin in on(plugins, nodes):
        if not plugin.is_from(release, namespace):
            raise Refused(
                f"The device plugin {plugin} already runs on {listing([node for node in plugin.pods if node in nodes])}"
                ", and two would hand out the same GPUs. Remove it first, or keep it and install none."
            )


def _configs(kubectl: Kubectl, daemon_set: Object, container: Object, nodes: Collection[str]) -> dict[str, Object]:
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
    parsed = {text: parse_config(text) for text in set(texts.values())}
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


def parse_config(text: str | None) -> Object | None:
    try:
        config = None if text is None else yaml_reader.load(text, typed=True) or {}
    except GpuError:
        return None
    return config if isinstance(config, dict) else None
