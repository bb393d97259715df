"""Tell which device list strategies a node supports, and what each lets a pod take."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..._core import system, versions
from ..._core.errors import Refused
from ..._core.names import CDI_WRAPPER_NAME
from ..._node.runtimes import oci_runtime
from ..._node.runtimes.plugin_settings import CDI_PREFIX, OPT_OUT
from ..client.kubectl import Object
from ..client.objects import CDI_CLASS, annotation_of, dig
from ..nodes.hosts import grouped, listing
from ..nodes.labels_and_taints import record_of

CDI_STRATEGIES = ("cdi-cri", "cdi-annotations")
BEST_FIRST = (*CDI_STRATEGIES, "envvar", "volume-mounts")
PLUGIN_SPEC_DIR = "/var/run/cdi"
PLUGIN_ANNOTATION = "nvidia-device-plugin_0"
# From these versions on, a runtime reads specs itself, takes the CRI's device field, and reads CDI 0.7.0.
NATIVE_CDI = {"containerd": "1.7", "crio": "1.23"}
CRI_FIELD = {"containerd": "1.7.2", "crio": "1.28"}
GROUPS_IN_SPECS = {"containerd": "1.7.16", "crio": "1.30"}
KUBELET_CDI = "1.29"
NEW_HOOKS_TOOLKIT = "1.18"
NEWER_TOOLKIT = f"set nvidia_toolkit_version to {NEW_HOOKS_TOOLKIT}.0 or later"
HAMI_REGISTER = "hami.io/node-nvidia-register"


@dataclass(frozen=True)
class PluginSpec:
    """This is what a device plugin, and the CDI spec that it writes, ask of a node."""

    new_hooks: bool = False
    """This is true if it has a hook that toolkit 1.17 fails on."""
    groups: bool = False
    """This is true if it may list groups, with no setting to leave them out."""
    bare_mounts: bool = False
    """This is true if it names a GPU by a mount to a runtime in CDI mode, which toolkit 1.17 passes over."""


PLAIN_SPEC = PluginSpec()


@dataclass(frozen=True)
class Support:
    """None stands for what is not known about a node."""

    runtime: str | None = None
    version: str | None = None
    kubelet: str | None = None
    native_cdi: bool | None = None
    reads_plugin_specs: bool | None = None
    handler: str | None = None
    """This is the binary of nvidia-cdi. It is empty if there is no such handler."""
    passes_annotations: bool | None = None
    passes_pod_annotations: bool | None = None
    nvidia_is_default: bool | None = None
    accepts_mounts: bool | None = None
    accepts_variable: bool | None = None
    strictness_declined: bool | None = None
    """This is true if the user has turned strict allocation off."""
    names_complete: bool | None = None
    driver_root: str | None = None
    dev_root: str | None = None
    hook_path: str | None = None
    toolkit: str | None = None
    selinux: bool | None = None
    """This is true if SELinux confines its pods."""
    mig_by_hami: bool = False
    """This is true if HAMi has registered the node in the mode in which it makes MIG instances itself."""
    in_mig_mode: bool = False
    mig_uniform: bool = True
    mig_profiles: list[str] = field(default_factory=list)

    @classmethod
    def of_host(cls, info: dict[str, Any]) -> Support:
        runtime, gpus = info["runtime"], info["gpus"]
        profiles = sorted({mig["profile"] for gpu in gpus for mig in gpu["mig_devices"] if mig["profile"]})
        default = runtime["handlers"].get(runtime["default_handler"], "")
        return cls(
            runtime=runtime["name"],
            version=runtime["version"],
            native_cdi=runtime["native_cdi"],
            reads_plugin_specs=bool({PLUGIN_SPEC_DIR, "/run/cdi"} & set(map(os.path.normpath, runtime["spec_dirs"]))),
            handler=runtime["handlers"].get(CDI_CLASS, ""),
            passes_annotations=passes(runtime["container_annotations"]),
            passes_pod_annotations=passes(runtime["pod_annotations"]),
            nvidia_is_default=oci_runtime.is_nvidia(default),
            toolkit=info.get("toolkit_version"),
            strictness_declined=bool(info.get("strictness_declined")),
            selinux=runtime.get("selinux"),
            names_complete=not info["missing_names"],
            in_mig_mode=any(gpu["mig_mode"] == "enabled" for gpu in gpus),
            mig_uniform=len(profiles) == 1 and all(gpu["mig_devices"] for gpu in gpus),
            mig_profiles=profiles,
            **{
                key: info[key] for key in ("accepts_mounts", "accepts_variable", "driver_root", "dev_root", "hook_path")
            },
        )

    @classmethod
    def of_node(cls, node: Object, known: Mapping[str, Any] | None) -> Support:
        """Return what is known of the host, with the versions that kubelet reports."""
        told = dig(node, "status", "nodeInfo", default={})
        runtime, _colon, version = told.get("containerRuntimeVersion", "").partition("://")
        values = {each.name: known[each.name] for each in fields(cls) if known and each.name in known}
        if versions.find(version):
            values.update(runtime=runtime.replace("-", ""), version=versions.find(version))
        registered = annotation_of(node, HAMI_REGISTER, default="")
        values["mig_by_hami"] = bool(re.search(r"\bmig\b", registered))
        return cls(**{**values, "kubelet": versions.find(told.get("kubeletVersion", ""))})

    @classmethod
    def recorded(cls, node: Object) -> Support:
        """Return what an earlier run recorded of a node that this run may not have described."""
        return cls.of_node(node, record_of(node)["support"])

    def before(self, firsts: Mapping[str, str]) -> bool:
        first = firsts.get(self.runtime or "")
        return bool(first and self.version and versions.key(self.version) < versions.key(first))

    def with_any_handler(self) -> Support:
        """Return the node for judging a plugin that already runs, which may use anybody's handlers and spec."""
        return replace(self, handler=None, names_complete=None)

    def has_old_toolkit(self) -> bool:
        return bool(self.toolkit and versions.key(self.toolkit) < versions.key(NEW_HOOKS_TOOLKIT))

    @property
    def injects(self) -> bool:
        """Return whether the runtime gives a pod its CDI devices with no help from a handler."""
        return not self.before(NATIVE_CDI) and self.native_cdi is not False

    def limit(self, strategy: str, spec: PluginSpec = PLAIN_SPEC) -> str | None:
        """Return why this strategy cannot work with the programs that the node has."""
        if self.runtime == "docker":
            return "its kubelet uses Docker, which knows no runtime classes"
        if strategy == "cdi-cri" and self.before(CRI_FIELD):
            first = CRI_FIELD[str(self.runtime)]
            return f"{self.runtime} {self.version} ignores CDI devices from kubelet; it takes {first}"
        if strategy == "cdi-cri" and self.kubelet and versions.key(self.kubelet) < versions.key(KUBELET_CDI):
            return f"kubelet {self.kubelet} passes on no CDI devices; it takes {KUBELET_CDI}"
        if strategy == "volume-mounts" and spec.bare_mounts and self.has_old_toolkit():
            return f"toolkit {self.toolkit} ignores a request by a mount in CDI mode; {NEWER_TOOLKIT}"
        return self.spec_limit(spec) if strategy in CDI_STRATEGIES else None

    def spec_limit(self, spec: PluginSpec) -> str | None:
        """Return why no container could start here with a device from the plugin's own spec."""
        if spec.new_hooks and self.has_old_toolkit():
            return f"toolkit {self.toolkit} fails on a hook in the plugin's CDI spec; {NEWER_TOOLKIT}"
        # Where the runtime reads no specs, NVIDIA's handler does, and that knows groups.
        if spec.groups and self.before(GROUPS_IN_SPECS) and not self.before(NATIVE_CDI):
            first = GROUPS_IN_SPECS[str(self.runtime)]
            return (
                f"{self.runtime} {self.version} rejects the plugin's CDI spec once that lists a group; "
                f"it takes {first}, or gpu_device_list_strategy=volume-mounts"
            )
        return None

    def gap(self, strategy: str) -> str | None:
        """Return what has yet to be set up here for this strategy."""
        site = f"run site with gpu_device_list_strategy={strategy}"
        if self.handler == "":
            return f"its running runtime has no handler {CDI_CLASS}, which the plugin's own pod needs; {site}"
        if self.handler and not is_our_wrapper(self.handler):
            return (
                f"its handler {CDI_CLASS} runs {self.handler}, which may look for GPUs under another kind, such as "
                "management.nvidia.com/gpu; run site with nvidia_runtime_take_over=true"
            )
        if self.names_complete is False:
            return "its spec lacks the name all or a GPU's UUID; run site with uuid in nvidia_cdi_name_strategies"
        if strategy in CDI_STRATEGIES and self.reads_plugin_specs is False:
            return f"its runtime does not read {PLUGIN_SPEC_DIR}, where the plugin writes; add it to gpu_cdi_spec_dirs"
        if strategy == "cdi-cri" and not self.injects:
            return "CDI is off in its runtime; run site with nvidia_runtime_enable_cdi=true"
        if strategy == "cdi-annotations" and not self.injects and self.passes_annotations is False:
            return f"CDI is off in its runtime, and {CDI_CLASS} is not passed the annotations; {site}"
        if strategy == "cdi-annotations" and not self.injects and self.passes_pod_annotations:
            return "CDI is off in its runtime, and an NVIDIA handler has pod_annotations that reach CDI; remove them"
        if strategy == "volume-mounts" and self.accepts_mounts is False:
            return f"NVIDIA's runtime ignores requests by mounts there; {site}"
        if strategy == "envvar" and self.accepts_variable is False:
            return "NVIDIA's runtime ignores the variable in ordinary pods there; set gpu_strict_allocation=false"
        return None


def is_our_wrapper(binary: str) -> bool:
    return binary in (f"{folder}/{CDI_WRAPPER_NAME}" for folder in (system.USUAL_BIN, system.COS_BIN))


def passes(patterns: Sequence[str], prefix: str = CDI_PREFIX) -> bool:
    """Return whether a handler with these patterns is given the plugin's annotations."""
    return any(fnmatch.fnmatchcase(prefix + PLUGIN_ANNOTATION, pattern) for pattern in patterns)


def _reasons(nodes: Mapping[str, Support], why: Callable[[Support], str | None]) -> list[str]:
    return [f"on {phrase}" for phrase in grouped((name, why(node)) for name, node in nodes.items())]


def choose(nodes: Mapping[str, Support], candidates: Sequence[str], spec: PluginSpec = PLAIN_SPEC) -> str:
    """Return the first strategy that works as the nodes are, or else the first that a play could make work."""
    possible = [each for each in candidates if not any(node.limit(each, spec) for node in nodes.values())]
    if not possible:
        reasons = _reasons(nodes, lambda node: node.limit(candidates[-1], spec))
        is_strict = any(node.accepts_variable is False for node in nodes.values())
        other = f" For the strategy envvar, {OPT_OUT}." if is_strict and len(candidates) > 1 else ""
        raise Refused(f"The strategy {candidates[-1]} cannot work {'; '.join(reasons)}.{other}")
    ready = [each for each in possible if not gaps(nodes, each)]
    # `auto` sets up no node for a strategy, so it cannot count on a handler's annotations or on mounts.
    native = [
        each for each in possible if each not in CDI_STRATEGIES or not any(n.before(NATIVE_CDI) for n in nodes.values())
    ]
    return (ready or native or possible)[0]


def require_no_set_up(nodes: Mapping[str, Support], strategy: str, spec: PluginSpec) -> None:
    """Raise Refused if nodes have to be set up for the strategy that `auto` was left with, which it does not do."""
    names = [name for name, node in nodes.items() if node.accepts_mounts is False]
    if strategy == "volume-mounts" and names:
        better = not any(node.limit("cdi-annotations", spec) for node in nodes.values())
        raise Refused(
            f"The runtime on {listing(names)} cannot take a GPU from the plugin's CDI spec by itself, and strict "
            f"allocation rules out envvar. Set gpu_device_list_strategy={'cdi-annotations' if better else strategy}, "
            f"so that the nodes are set up for it. Or {OPT_OUT}."
        )


def gaps(nodes: Mapping[str, Support], strategy: str) -> list[str]:
    reasons = _reasons(nodes, lambda node: node.gap(strategy))
    return [f"The strategy {strategy} does not work {reason}." for reason in reasons]


def workload_class(nodes: Sequence[Support], strategies: Sequence[str]) -> str | None:
    """Return the runtime class that a pod needs to get the GPU that it was allocated."""
    native = set(strategies) & set(CDI_STRATEGIES) and all(node.injects for node in nodes)
    return None if native else CDI_CLASS


def exposure(nodes: Mapping[str, Support]) -> list[str]:
    """Return a warning for each way in which a pod can reach a GPU that it was not allocated."""

    def by_variable(node: Support) -> str | None:
        who = "a pod with an NVIDIA class"
        if node.nvidia_is_default:
            who = "any pod, because an NVIDIA handler is the default,"
        cause = "gpu_strict_allocation is false" if node.strictness_declined else "no run has made it strict"
        return f"{who} can set NVIDIA_VISIBLE_DEVICES, since {cause}" if node.accepts_variable else None

    def by_mount(node: Support) -> str | None:
        return "a pod that may use hostPath volumes can ask by a mount" if node.accepts_mounts else None

    reasons = _reasons(nodes, by_variable) + _reasons(nodes, by_mount)
    return [f"Pods can reach GPUs that they were not allocated {reason}." for reason in reasons]
