"""The NVIDIA device plugins that run in a cluster, whoever installed them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._node.host import versions
from .._node.host.errors import NodeError
from . import plugin_configs
from .hosts import listing
from .kubectl import Kubectl, Object
from .objects import dig, labels_of, name_of

NAMES = re.compile(r"nvidia.*device-plugin|gpu-device-plugin|hami")
# Plugins for other devices, also from NVIDIA, and those for virtual machines.
OTHERS = re.compile(r"\b(efa|sriov|rdma|mellanox|network|rocm|amd|amdgpu|intel|neuron|ascend|sandbox|kubevirt|mock)\b")
CDI_PREFIX = "cdi.k8s.io/"
# Where a config file has the settings that a flag or a variable outranks.
CONFIG_KEYS = {
    "MIG_STRATEGY": ("flags", "migStrategy"),
    "DEVICE_LIST_STRATEGY": ("flags", "plugin", "deviceListStrategy"),
    "CDI_ANNOTATION_PREFIX": ("flags", "plugin", "cdiAnnotationPrefix"),
    "NVIDIA_CDI_HOOK_PATH": ("flags", "plugin", "nvidiaCTKPath"),
}
# From these releases on, an image's CDI specs have a hook that toolkit 1.17 does not know.
NEW_HOOKS = {"k8s-device-plugin": "0.18", "hami": "2.7"}
NEW_HOOK = "disable-device-node-modification"


@dataclass(frozen=True)
class Plugin:
    daemon_set: Object
    pods: dict[str, Object]
    """By node."""
    configs: Mapping[str, Object] = field(default_factory=dict)
    """The config file on each node, where it has one that could be read."""

    def __str__(self) -> str:
        return f"{self.daemon_set['metadata']['namespace']}/{name_of(self.daemon_set)}"

    @property
    def spec(self) -> Object:
        return dict(self.daemon_set["spec"]["template"]["spec"])

    @property
    def container(self) -> Object:
        """The plugin's own container, which mounts kubelet's folder, as its sidecars do not."""
        containers: list[Object] = self.spec["containers"]
        for each in containers:
            if any(
                mount["mountPath"].rstrip("/").endswith("/device-plugins") for mount in each.get("volumeMounts", [])
            ):
                return each
        return containers[0]

    def setting(self, name: str, node: str = "") -> str | None:
        """Return a setting by its variable's name. Given a node, the config file there counts too."""
        given = plugin_configs.setting(self.container, name)
        if not given and name in CONFIG_KEYS:
            value = dig(self.configs.get(node), *CONFIG_KEYS[name], default="")
            given = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return given or None

    def tells_strategy(self, node: str) -> bool:
        """Whether the strategy on a node is known. If only an unread file could name it, it is taken for envvar."""
        return bool(node in self.configs or self.setting("DEVICE_LIST_STRATEGY") or not self.setting("CONFIG_FILE"))

    def annotation_prefix(self, node: str) -> str | None:
        """Return the prefix of the CDI annotations that it gives pods on a node, if it gives any."""
        if "cdi-annotations" not in (self.setting("DEVICE_LIST_STRATEGY", node) or ""):
            return None
        return self.setting("CDI_ANNOTATION_PREFIX", node) or CDI_PREFIX

    def strategies(self, node: str) -> list[str]:
        """Return its strategies on a node, without annotations under a prefix that container runtimes ignore."""
        given = (each.strip() for each in (self.setting("DEVICE_LIST_STRATEGY", node) or "envvar").split(","))
        return [each for each in given if each != "cdi-annotations" or self.annotation_prefix(node) == CDI_PREFIX]

    def needs_new_toolkit(self, node: str) -> bool:
        """Whether a CDI spec of its own would have the node's toolkit run a hook that came with 1.18."""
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
        """Whether NVIDIA's runtime gives the plugin itself its GPUs on a node with strict allocation."""
        return grants_sys_admin(self.container.get("securityContext"))

    @property
    def is_hami(self) -> bool:
        return labels_of(self.daemon_set).get("app.kubernetes.io/component") == "hami-device-plugin"

    @property
    def is_observed(self) -> bool:
        """Whether the DaemonSet's controller has seen its last change."""
        return bool(dig(self.daemon_set, "status", "observedGeneration") == self.daemon_set["metadata"]["generation"])

    def is_from(self, release: str, namespace: str) -> bool:
        metadata = self.daemon_set["metadata"]
        by_operator = any(owner["kind"] == "ClusterPolicy" for owner in metadata.get("ownerReferences", []))
        by_release = dig(metadata, "annotations", "meta.helm.sh/release-name") == release
        return bool(metadata["namespace"] == namespace and (by_release or by_operator))

    def is_current(self, pod: Object) -> bool:
        """Whether the pod is of the DaemonSet's present template, or will not be replaced by itself."""
        wanted = dig(self.daemon_set, "metadata", "annotations", "deprecated.daemonset.template.generation")
        manual = dig(self.daemon_set, "spec", "updateStrategy", "type") == "OnDelete"
        # After a change that was taken back, a pod has the right template under an older number.
        status = self.daemon_set.get("status", {})
        done = self.is_observed and status.get("updatedNumberScheduled") == status.get("desiredNumberScheduled")
        return bool(manual or done or labels_of(pod).get("pod-template-generation", wanted) == wanted)


def grants_sys_admin(context: Object | None) -> bool:
    added = {str(name).upper().removeprefix("CAP_") for name in dig(context, "capabilities", "add", default=[])}
    return bool(dig(context, "privileged") or added & {"SYS_ADMIN", "ALL"})


def find(kubectl: Kubectl) -> list[Plugin]:
    found = [Plugin(item, pods_of(kubectl, item)) for item in kubectl.list("daemonsets") if is_plugin(item)]
    return [
        replace(each, configs=plugin_configs.read(kubectl, each.daemon_set, each.container, each.pods))
        for each in found
    ]


def is_plugin(daemon_set: Object) -> bool:
    spec = daemon_set["spec"]["template"]["spec"]
    paths = (dig(volume, "hostPath", "path", default="") for volume in spec.get("volumes", []))
    # A mirror's host name says nothing about the image.
    images = ["/".join(each["image"].split("/")[1:] or [each["image"]]) for each in spec["containers"]]
    names = [name_of(daemon_set), *images, *(each.get("command", [""])[0] for each in spec["containers"])]
    registers = any(path.rstrip("/").endswith("/device-plugins") for path in paths)
    return registers and any(map(NAMES.search, names)) and not any(map(OTHERS.search, names))


def pods_of(kubectl: Kubectl, daemon_set: Object) -> dict[str, Object]:
    """By node. Of two pods on one node, the newer."""
    metadata = daemon_set["metadata"]
    selector = ",".join(map("=".join, dig(daemon_set, "spec", "selector", "matchLabels", default={}).items()))
    pods = kubectl.list("pods", metadata["namespace"], labels=selector)
    return {
        pod["spec"]["nodeName"]: pod
        for pod in sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
        if pod["spec"].get("nodeName")
        and any(owner["uid"] == metadata["uid"] for owner in pod["metadata"].get("ownerReferences", []))
    }


def on(plugins: Sequence[Plugin], nodes: Collection[str]) -> list[Plugin]:
    return [plugin for plugin in plugins if any(node in nodes for node in plugin.pods)]


def refuse_rivals(plugins: Sequence[Plugin], nodes: Collection[str], release: str, namespace: str) -> None:
    for plugin in on(plugins, nodes):
        if not plugin.is_from(release, namespace):
            raise NodeError(
                f"The device plugin {plugin} already runs on {listing([node for node in plugin.pods if node in nodes])}"
                ", and two would hand out the same GPUs. Remove it first, or keep it and install none."
            )
