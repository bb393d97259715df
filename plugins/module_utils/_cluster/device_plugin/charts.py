"""Pin the charts, and compute values that agree with the nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._core import images, names, versions
from ..._core.errors import Refused
from ..._core.names import KUBELET_ROOT, OWNER
from ..._core.yaml_writer import to_yaml
from ..client.objects import CDI_CLASS
from ..nodes import allocator
from ..nodes.labels import FOR_MACHINES, PRESENT, WORKLOAD
from ..nodes.sharing import GPU, Sharing
from .plugins import NEW_HOOKS, grants_sys_admin
from .support import BEST_FIRST, CDI_STRATEGIES, PluginSpec

Values = dict[str, Any]

# No chart reads this value. It tells a release made from our values from anybody else's.
MARK = "managedBy"
NO_GROUPS = "no-additional-gids-for-device-nodes"
EVERY_TAINT = ""
MAX_DEPTH = 32
REQUIRED = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
# HAMi's chart takes copies of this program from personal accounts, and runs them with the right to edit any webhook.
CERTGEN = "registry.k8s.io/ingress-nginx/kube-webhook-certgen"
CERTGEN_TAG = "v1.6.9@sha256:01038e7de14b78d702d2849c3aad72fd25903c4765af63cf16aa3398f5d5f2dd"
HAMI_NODES = {"gpu": "on"}
# NVIDIA's chart runs its plugin on a node that has any of these.
GPU_NODES = {
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "feature.node.kubernetes.io/cpu-model.vendor_id": "NVIDIA",
    PRESENT: "true",
}


@dataclass(frozen=True)
class Setup:
    """This holds all that the values follow from."""

    strategy: str
    sharing: Sharing = field(default_factory=Sharing)
    mig_profiles: list[str] = field(default_factory=list)
    driver_root: str = "/"
    dev_root: str = "/"
    hook_path: str = "/usr/bin/nvidia-ctk"
    strict: bool = False
    selinux: bool = False
    old_runtime: bool = False
    """This is true if a runtime would reject a spec that lists groups."""
    tolerate: list[str] = field(default_factory=list)
    selector: dict[str, str] = field(default_factory=dict)
    hami_home: str | None = None
    mirrors: Mapping[str, Any] = field(default_factory=dict)
    vm_nodes: bool = False
    """This is true if we have given the GPUs of some nodes to virtual machines."""
    beside_hami: bool = False
    """This is true if HAMi serves other nodes of the cluster, which this plugin must keep off."""
    beside_dra: bool = False
    """This is true if the cluster has a DRA driver for GPUs, whose nodes this plugin must keep off."""
    kubelet_root: str = KUBELET_ROOT

    @property
    def tolerations(self) -> list[Values]:
        keys = dict.fromkeys([GPU, *self.tolerate])
        return [{**({} if key == EVERY_TAINT else {"key": key}), "operator": "Exists"} for key in keys]

    def image(self, name: str) -> str:
        return images.mirrored(name, self.mirrors)

    def cdi_variables(self) -> dict[str, str]:
        return {"CDI_FEATURE_FLAGS": NO_GROUPS} if self.old_runtime and self.strategy in CDI_STRATEGIES else {}


@dataclass(frozen=True)
class Chart:
    name: str
    repository: str
    version: str
    namespace: str
    strategies: tuple[str, ...]
    """`auto` chooses from these, and the best is first."""
    make: Callable[[Setup], tuple[Values, Values]]
    """This returns the values that must agree with the nodes, and those that the user may replace."""
    new_hooks_from: str
    """This is the first version whose plugin writes a hook that toolkit 1.17 does not know."""
    node_labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_hami(self) -> bool:
        return self.name == "hami"

    @property
    def gets_labels(self) -> bool:
        """Return whether we label its nodes. The Operator brings feature discovery of its own."""
        return self.name != "gpu-operator"

    def plugin_spec(self, version: str | None) -> PluginSpec:
        """Return what a version asks of a node. HAMi's has no feature flags, so it cannot be told to omit groups."""
        new_hooks = versions.key(version or self.version) >= versions.key(self.new_hooks_from)
        return PluginSpec(new_hooks=new_hooks, groups=self.is_hami, bare_mounts=True)

    def values(self, setup: Setup, extra: Values) -> Values:
        fixed, free = self.make(setup)
        fixed = {MARK: OWNER, **fixed}
        merged = dict(_merge(fixed, _merge(free, extra, (), None), (), self.name))
        if setup.strict and "securityContext" in free and not grants_sys_admin(merged["securityContext"]):
            raise Refused(
                "Under strict allocation the plugin gets its own GPUs only with CAP_SYS_ADMIN, and the securityContext "
                "in your values takes that away. Add SYS_ADMIN to its capabilities."
            )
        return kept_off_dra(merged) if setup.beside_dra and self is CHARTS["nvidia"] else merged


def _variables(values: Mapping[str, str]) -> list[Values]:
    return [{"name": name, "value": value} for name, value in values.items()]


def sandbox_values(*, device_plugin: bool = True) -> Values:
    """Return the values for an Operator that offers the vGPUs and bindings that we have made, and makes none."""
    return {
        "sandboxWorkloads": {"enabled": True},
        "sandboxDevicePlugin": {"enabled": device_plugin},
        **{part: {"enabled": False} for part in ("vgpuManager", "vgpuDeviceManager", "vfioManager")},
    }


def node_affinity(terms: list[Values]) -> Values:
    return {REQUIRED[1]: {REQUIRED[2]: {"nodeSelectorTerms": terms}}}


def _gpu_nodes(*requirements: Values) -> list[Values]:
    return [
        {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}, *requirements]}
        for key, value in GPU_NODES.items()
    ]


def _own_nodes(setup: Setup) -> Values:
    """Return an affinity that avoids the nodes for virtual machines, HAMi or DRA, which NFD labels too."""
    taken = {WORKLOAD: list(FOR_MACHINES)} if setup.vm_nodes else {}
    if setup.beside_hami:
        taken.update({key: [value] for key, value in HAMI_NODES.items()})
    not_taken: list[Values] = [{"key": key, "operator": "NotIn", "values": values} for key, values in taken.items()]
    return node_affinity(_gpu_nodes(*not_taken, *([allocator.KEEP_OFF] if setup.beside_dra else [])))


def kept_off_dra(values: Values) -> Values:
    """Return values of NVIDIA's chart with KEEP_OFF in each term of the affinity, whether the chart's or the user's."""
    found: Any = values
    for key in (*REQUIRED, "nodeSelectorTerms"):
        if not isinstance(found, dict):
            break
        found = found.get(key, {})
    # Helm keeps the chart's terms unless the values have others, or a null that removes them.
    terms = _gpu_nodes() if found == {} else found or [{}]
    if not isinstance(terms, list) or not all(isinstance(term, dict) for term in terms):
        raise Refused("The affinity in the device plugin's values has no list of nodeSelectorTerms. Correct it.")

    def with_requirement(term: Values) -> Values:
        had = term.get("matchExpressions") or []
        return term if allocator.KEEP_OFF in had else {**term, "matchExpressions": [*had, allocator.KEEP_OFF]}

    return dict(_merge(values, {"affinity": node_affinity(list(map(with_requirement, terms)))}, (), None))


def _device_plugin(setup: Setup) -> tuple[Values, Values]:
    sharing = setup.sharing
    fixed: Values = {
        "runtimeClassName": CDI_CLASS,
        "deviceListStrategy": setup.strategy,
        "deviceIDStrategy": "uuid",
        "migStrategy": sharing.mig_strategy,
        "nvidiaDriverRoot": setup.driver_root,
        "nvidiaDevRoot": setup.dev_root,
        "cdi": {"nvidiaHookPath": setup.hook_path},
    }
    free: Values = {
        "image": {"repository": setup.image("nvcr.io/nvidia/k8s-device-plugin")},
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}, *setup.tolerations],
    }
    if setup.cdi_variables():
        free["cdi"] = {"featureFlags": NO_GROUPS}
    if setup.selector:
        free["nodeSelector"] = setup.selector
    if setup.vm_nodes or setup.beside_hami or setup.beside_dra:
        free["affinity"] = _own_nodes(setup)
    if sharing.mig_strategy != "none" or setup.selinux:
        # A CDI spec has no device for watching MIG instances, and SELinux keeps a confined pod from kubelet's socket.
        free["securityContext"] = {"privileged": True}
    elif setup.strict:
        free["securityContext"] = {"capabilities": {"add": ["SYS_ADMIN"]}}
    if sharing.on:
        fixed["config"] = {"map": {"default": to_yaml(sharing.config(setup.mig_profiles))}}
    return fixed, free


def _hami(setup: Setup) -> tuple[Values, Values]:
    if setup.sharing.on:
        raise Refused(f"HAMi shares GPUs in its own way, so it cannot be combined with {setup.sharing.method}.")
    if setup.sharing.mig_strategy == "single":
        raise Refused("HAMi has no MIG strategy single. Leave the MIG strategy at auto.")

    def image(name: str) -> Values:
        registry, _slash, repository = setup.image(name).partition("/")
        return {"registry": registry, "repository": repository}

    certgen = {**image(CERTGEN), "tag": CERTGEN_TAG}
    own = image("docker.io/projecthami/hami")
    plugin: Values = {
        "runtimeClassName": CDI_CLASS,
        # The chart's own class would have the handler nvidia, whatever its name.
        "createRuntimeClass": False,
        "deviceListStrategy": setup.strategy,
        "migStrategy": setup.sharing.mig_strategy,
        "nvidiaDriverRoot": setup.driver_root,
        "nvidiaHookPath": setup.hook_path,
        "extraEnvs": _variables({"NVIDIA_DEV_ROOT": setup.dev_root}),
    }
    fixed: Values = {"devicePlugin": plugin}
    if setup.hami_home:
        fixed["global"] = {"gpuHookPath": setup.hami_home}
        plugin.update(libPath=f"{setup.hami_home}/vgpu", monitor={"ctrPath": f"{setup.hami_home}/vgpu/containers"})
    free = {
        "devicePlugin": {
            "image": own,
            "monitor": {"image": own},
            "nvidiaNodeSelector": {**HAMI_NODES, PRESENT: "true", **setup.selector},
            "tolerations": setup.tolerations,
            "service": {"type": "ClusterIP"},
        },
        "scheduler": {
            # By default the chart opens ports on every node, at which anybody can bind pods and read their names.
            "service": {"type": "ClusterIP"},
            "kubeScheduler": {"image": image("registry.k8s.io/kube-scheduler")},
            "extender": {"image": own},
            # So that a cluster with nothing but GPU nodes can run it.
            "tolerations": setup.tolerations[:1],
            "patch": {"tolerations": setup.tolerations[:1], "image": certgen, "imageNew": certgen},
        },
    }
    return fixed, free


def _operator(setup: Setup) -> tuple[Values, Values]:
    if setup.driver_root == names.OPERATOR_DRIVER_ROOT:
        raise Refused("The GPU Operator runs the nodes' driver, and these values would remove it. Install one first.")
    variables = {
        "DEVICE_LIST_STRATEGY": setup.strategy,
        "DEVICE_ID_STRATEGY": "uuid",
        "NVIDIA_CDI_HOOK_PATH": setup.hook_path,
        **setup.cdi_variables(),
    }
    fixed: Values = {
        "driver": {"enabled": False},
        "toolkit": {"enabled": False},
        # Whatever the strategy: with CDI off, or with its NRI plugin, the Operator deletes the class nvidia-cdi.
        "cdi": {"enabled": True, "nriPluginEnabled": False},
        "operator": {"runtimeClass": CDI_CLASS},
        "mig": {"strategy": setup.sharing.mig_strategy},
        "devicePlugin": {"env": _variables(variables)},
    }
    if setup.driver_root != "/":
        fixed["hostPaths"] = {"driverInstallDir": setup.driver_root}
    if setup.sharing.on:
        data = {"default": to_yaml(setup.sharing.config(setup.mig_profiles))}
        fixed["devicePlugin"]["config"] = {"create": True, "name": "gpu-sharing", "default": "default", "data": data}
    free: Values = {
        # Its default layout turns MIG off.
        "migManager": {"enabled": False},
        "daemonsets": {"tolerations": setup.tolerations},
        "node-feature-discovery": {
            "image": {"repository": setup.image("registry.k8s.io/nfd/node-feature-discovery")},
            "worker": {"tolerations": [{"operator": "Exists"}]},
        },
        **{
            part: {"repository": setup.image("nvcr.io/nvidia")}
            for part in ("operator", "validator", "devicePlugin", "gfd")
        },
        "dcgmExporter": {"repository": setup.image("nvcr.io/nvidia/k8s")},
    }
    if setup.vm_nodes:
        free.update(sandbox_values())
        free["sandboxDevicePlugin"]["repository"] = setup.image("nvcr.io/nvidia")
    return fixed, free


CHARTS = {
    "nvidia": Chart(
        "nvidia-device-plugin",
        "https://nvidia.github.io/k8s-device-plugin",
        "0.20.0",
        "nvidia-device-plugin",
        BEST_FIRST,
        _device_plugin,
        NEW_HOOKS["k8s-device-plugin"],
    ),
    "hami": Chart(
        "hami",
        "https://project-hami.github.io/HAMi",
        "2.10.0",
        "kube-system",
        BEST_FIRST[1:],
        _hami,
        NEW_HOOKS["hami"],
        HAMI_NODES,
    ),
    "operator": Chart(
        "gpu-operator", "https://helm.ngc.nvidia.com/nvidia", "v26.7.0", "gpu-operator", BEST_FIRST, _operator, "25.10"
    ),
}


def _merge(base: Any, over: Any, path: tuple[str, ...], guard: str | None) -> Any:
    """Merge values. With `guard`, the name of the chart, `over` may add to `base` but not contradict it."""
    if len(path) > MAX_DEPTH:
        raise Refused(f"The Helm values are nested deeper than the limit of {MAX_DEPTH} levels.")
    if isinstance(over, dict) and (isinstance(base, dict) or base is None):
        base = base or {}
        if "repository" in over and not guard:
            # Our tag may not exist in another repository.
            base = {key: value for key, value in base.items() if key != "tag"}
        return {**base, **{key: _merge(base.get(key), value, (*path, key), guard) for key, value in over.items()}}
    if _is_named(base) and _is_named(over):
        named = [{each["name"]: each for each in entries} for entries in (base, over)]
        return list(_merge(named[0], named[1], path, guard).values())
    if guard and base is not None and base != over:
        raise Refused(
            f"The value {'.'.join(path)} of {guard} follows from the strategy and the nodes, and another would not "
            "work with them. Remove it from your values."
        )
    return over


def _is_named(entries: Any) -> bool:
    is_list = isinstance(entries, list) and bool(entries)
    return is_list and all(isinstance(each, dict) and "name" in each for each in entries)
