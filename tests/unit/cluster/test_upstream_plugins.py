"""Whole checks of a cluster whose device plugins are set up as upstream's charts and the GPU Operator do it."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import (
    plugins,
    strictness,
)
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.release import Release
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.support import Support
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.diagnose import examination
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.dra import provision
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import labels_and_taints
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import verification
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.modules import _gpu_cluster as gpu_cluster

NO_CAPABILITIES = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
SYS_ADMIN = {"capabilities": {"add": ["SYS_ADMIN"]}}
PRIVILEGED = {"privileged": True}
OPERATOR_25_3 = {"DEVICE_LIST_STRATEGY": "envvar,cdi-annotations", "CDI_ANNOTATION_PREFIX": "nvidia.cdi.k8s.io/"}
OPERATOR_26_7 = {"DEVICE_LIST_STRATEGY": "cdi-annotations,cdi-cri", "CDI_ANNOTATION_PREFIX": "cdi.k8s.io/"}
SLICING = "version: v1\nsharing:\n  timeSlicing:\n    resources:\n    - {name: nvidia.com/gpu, replicas: 4}\n"
BY_CRI = "version: v1\nflags:\n  migStrategy: single\n  plugin:\n    deviceListStrategy: [cdi-cri]\n"


def variables(values):
    return [{"name": name, "value": value} for name, value in values.items()]


class Cluster:
    """Stands in for kubectl, with the one node gpu1."""

    context = kubeconfig = None

    def __init__(self):
        metadata = {"name": "gpu1", "labels": {}, "annotations": {}, "resourceVersion": "1"}
        self.node = {"metadata": metadata, "spec": {}, "status": {"allocatable": {"nvidia.com/gpu": "1"}}}
        self.items = {"nodes": [self.node]}
        self.configs = {}

    def add_plugin(self, env, context=None, image="nvcr.io/nvidia/k8s-device-plugin:v0.20.0", hami=False):
        main = {
            "image": image,
            "command": ["nvidia-device-plugin"],
            "env": variables({**env, "NVIDIA_VISIBLE_DEVICES": "all"}),
            "securityContext": NO_CAPABILITIES if context is None else context,
            "volumeMounts": [{"name": "sockets", "mountPath": "/var/lib/kubelet/device-plugins"}],
        }
        volumes = [{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
        pod = {"runtimeClassName": "nvidia-cdi", "containers": [main], "volumes": volumes}
        name = "nvidia-device-plugin"
        metadata = {"name": name, "namespace": name, "uid": "1", "annotations": {"meta.helm.sh/release-name": name}}
        metadata["labels"] = {"app.kubernetes.io/component": "hami-device-plugin"} if hami else {}
        self.items["daemonsets"] = [{"metadata": metadata, "spec": {"template": {"spec": pod}}}]
        owned = {**metadata, "creationTimestamp": "", "ownerReferences": [{"uid": "1"}]}
        self.items["pods"] = [{"metadata": owned, "spec": {"nodeName": "gpu1", "containers": []}, "status": {}}]
        return pod

    def add_plugin_with_configs(self, configs, default=""):
        """With a config map, NVIDIA's chart puts a sidecar first and adds CAP_SYS_ADMIN."""
        pod = self.add_plugin({"CONFIG_FILE": "/config/config.yaml"}, SYS_ADMIN)
        mounts = [
            {"name": "available-configs", "mountPath": "/available-configs"},
            {"name": "config", "mountPath": "/config"},
        ]
        env = {
            "NODE_LABEL": "nvidia.com/device-plugin.config",
            "CONFIG_FILE_SRCDIR": "/available-configs",
            "CONFIG_FILE_DST": "/config/config.yaml",
            "DEFAULT_CONFIG": default,
            "FALLBACK_STRATEGIES": "named,single",
        }
        main = pod["containers"][0]
        main["volumeMounts"] += mounts
        sidecar = {"image": main["image"], "command": ["config-manager"], "env": variables(env), "volumeMounts": mounts}
        pod["containers"].insert(0, sidecar)
        pod["volumes"] += [{"name": "available-configs", "configMap": {"name": "configs"}}, {"name": "config"}]
        self.configs = configs

    def list(self, kind, _namespace=None, **_selectors):
        return self.items.get(kind, [])

    def get(self, kind, name, _namespace=None):
        if kind == "configmap" and self.configs is None:
            refusal = f'Error from server (Forbidden): configmaps "{name}" is forbidden: User "u" cannot get resource'
            raise kubectl.failure(Result(1, "", refusal), "kubectl get configmap")
        return {"data": self.configs} if (kind, name) == ("configmap", "configs") else None

    def send(self, *_words):
        pass

    run = require = send


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    monkeypatch.setattr(kubectl.Kubectl, "of", lambda _params: found)
    monkeypatch.setattr(Release, "plan", lambda *_arguments: Plan())
    return found


@pytest.fixture
def look(cluster, info):
    """What `site` asks before it changes a node. Strict allocation is off, unless a test sets it, if only to None."""

    def run(node=None, planned=None, offering=(), **params):
        defaults = {name: spec.get("default") for name, spec in gpu_cluster.ARGUMENTS.items()}
        cluster.node["status"]["allocatable"]["nvidia.com/gpu"] = str(len(cluster.items.get("pods", offering)))
        nodes = [{"host": "gpu1", "info": node or info(), "planned": {"strict": True, **(planned or {})}}]
        return provision.run({**defaults, "nodes": nodes, "strict_allocation": False, **params}, True)

    return run


def doctor(node):
    return [each["id"] for each in examination.run({"nodes": [{"host": "gpu1", "info": node}]})["gpu1"]["findings"]]


def mig(*devices):
    """As the module `mig` reports the GPU of the fixtures."""
    return {"mig": [{"pci_address": "0000:07:00.0", "mig_mode": "enabled", "instances": [{"devices": devices}]}]}


@pytest.mark.parametrize("plugin", ["nvidia", "hami", "operator"])
def test_toolkit_1_17_cannot_run_the_hooks_in_a_new_plugins_spec(look, info, plugin):
    old = info(toolkit_version="1.17.8")
    assert look(old, plugin=plugin)["strategy"] == "envvar"
    with pytest.raises(GpuError, match=r"toolkit 1\.17\.8.*nvidia_toolkit_version"):
        look(old, plugin=plugin, strategy="cdi-annotations")
    assert look(info(toolkit_version="1.18.0"), plugin=plugin)["strategy"].startswith("cdi-")


def test_an_older_cdi_plugin_stays_on_toolkit_1_17_and_is_upgraded_only_with_it(cluster, look, info):
    old = info(toolkit_version="1.17.8")
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"}, image="nvcr.io/nvidia/k8s-device-plugin:v0.17.4")
    assert (look(old)["strategy"], doctor(old)) == ("cdi-cri", [])
    assert look(old, install=True, chart_version="0.17.4")["strategy"] == "cdi-cri"
    with pytest.raises(GpuError, match=r"toolkit 1\.17\.8"):
        look(old, install=True)
    assert look(old, {"toolkit_version": "1.20.0"}, install=True)["strategy"] == "cdi-cri"


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ["plugin-strategy-mismatch"]),
        ({"DEVICE_LIST_STRATEGY": "cdi-cri,envvar"}, ["plugin-strategy-mismatch"]),
        ({"CDI_DISABLE_HOOKS": "all"}, []),
        ({"NVIDIA_CDI_HOOK_PATH": "/usr/local/nvidia/toolkit/nvidia-cdi-hook"}, []),
    ],
)
def test_the_doctor_names_a_plugin_whose_hooks_the_toolkit_lacks(cluster, info, env, expected):
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri", **env})
    assert doctor(info(toolkit_version="1.17.8")) == expected


def test_hami_is_refused_on_mig_instances_that_exist_or_are_planned(cluster, look, info, gpu):
    with pytest.raises(GpuError, match="HAMi cannot hand out the MIG instances of gpu1"):
        look(info(gpus=[gpu("A100", ["1g.5gb"])]), plugin="hami")
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "envvar"}, PRIVILEGED, "projecthami/hami:v2.10.0", hami=True)
    with pytest.raises(GpuError, match="HAMi cannot hand out the MIG instances of gpu1"):
        look(planned=mig("1g.5gb"))


def test_hami_keeps_the_instances_that_it_makes_itself(cluster, look, info, gpu):
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "envvar"}, PRIVILEGED, "projecthami/hami:v2.10.0", hami=True)
    cluster.node["metadata"]["annotations"]["hami.io/node-nvidia-register"] = json.dumps([{"id": "0", "mode": "mig"}])
    assert look(info(gpus=[gpu("A100", ["1g.5gb"])]), plugin="hami")["mig_strategy"] == "none"


def test_no_refusal_recommends_mig_with_hami(look):
    with pytest.raises(GpuError) as refusal:
        look(plugin="hami", mig_strategy="single")
    assert "Choose mixed" not in str(refusal.value)


def test_strict_allocation_is_refused_under_a_plugin_that_gets_its_own_gpus_by_the_variable(cluster, look):
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"})
    with pytest.raises(GpuError, match=r"lacks CAP_SYS_ADMIN.*_install=true.*gpu_strict_allocation=false"):
        look(strict_allocation=None)
    assert look(strict_allocation=None, install=True)["helm_values"]["securityContext"] == SYS_ADMIN
    for context in (SYS_ADMIN, PRIVILEGED):
        cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"}, context)
        assert look(strict_allocation=True)["warnings"] == []


def test_such_a_plugin_is_named_on_a_node_that_is_strict_already(cluster, look, info):
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"})
    with pytest.raises(GpuError, match="lacks CAP_SYS_ADMIN"):
        look(info(accepts_variable=False), strict_allocation=None)
    assert doctor(info(accepts_variable=False)) == ["plugin-strategy-mismatch"]


@pytest.mark.parametrize("configs", [{"any": SLICING}, {"any": "{"}, None])
def test_a_config_file_without_a_strategy_or_that_cannot_be_read_means_envvar(cluster, look, configs):
    cluster.add_plugin_with_configs(configs)
    result = look()
    assert (result["strategy"], result["runtime_class"]) == ("envvar", "nvidia-cdi")
    with pytest.raises(GpuError, match="envvar"):
        look(strict_allocation=True, strategy="cdi-cri")


def test_the_doctor_does_not_guess_at_a_config_that_it_may_not_read(cluster, info):
    cluster.add_plugin_with_configs({"any": SLICING})
    assert doctor(info(accepts_variable=False)) == ["plugin-strategy-mismatch"]
    cluster.configs = None
    assert doctor(info(accepts_variable=False)) == []


@pytest.mark.parametrize(
    ("default", "label", "expected"),
    [("", None, ("envvar", "none")), ("cri", None, ("cdi-cri", "single")), ("default", "cri", ("cdi-cri", "single"))],
)
def test_the_config_is_the_one_that_the_sidecar_picks_for_the_node(cluster, look, default, label, expected):
    cluster.add_plugin_with_configs({"default": SLICING, "cri": BY_CRI}, default)
    cluster.node["metadata"]["labels"].update({"nvidia.com/device-plugin.config": label} if label else {})
    result = look()
    assert (result["strategy"], result["mig_strategy"]) == expected


@pytest.mark.parametrize("mount", [{"mountPath": "/etc/p"}, {"mountPath": "/etc/p/my.yaml", "subPath": "my.yaml"}])
def test_a_config_that_is_mounted_directly_is_read_too(cluster, look, mount):
    pod = cluster.add_plugin({})
    pod["containers"][0]["args"] = ["--config-file", "/etc/p/my.yaml"]
    pod["containers"][0]["volumeMounts"].append({"name": "own", **mount})
    pod["volumes"].append({"name": "own", "configMap": {"name": "configs"}})
    cluster.configs = {"my.yaml": BY_CRI, "other.yaml": SLICING}
    assert look()["strategy"] == "cdi-cri"


@pytest.mark.parametrize(
    ("env", "strategy", "runtime_class"), [(OPERATOR_25_3, "envvar", "nvidia-cdi"), (OPERATOR_26_7, "cdi-cri", None)]
)
def test_only_annotations_with_the_standard_prefix_need_no_class(cluster, look, env, strategy, runtime_class):
    cluster.add_plugin(env, PRIVILEGED)
    result = look()
    assert (result["strategy"], result["runtime_class"]) == (strategy, runtime_class)
    (probe,) = verification._probes(
        cluster, verification.Target(cluster.node, plugins.find(cluster)), ["nvidia-cdi"], None
    )
    assert probe.runtime_class == runtime_class


@pytest.mark.parametrize(
    ("env", "version"), [(OPERATOR_25_3, "2.1.4"), ({"DEVICE_LIST_STRATEGY": "envvar,cdi-annotations"}, "1.6.20")]
)
def test_strict_allocation_is_refused_where_only_the_variable_reaches_a_pod(cluster, look, info, env, version):
    cluster.add_plugin(env, PRIVILEGED)
    with pytest.raises(GpuError, match="uses envvar"):
        look(info(version=version), strict_allocation=True, strategy="cdi-annotations")


@pytest.mark.parametrize(("passed", "expected"), [(["nvidia.cdi.k8s.io/*"], []), ([], ["cdi-kind-mismatch"])])
def test_the_operators_own_annotations_count_where_its_handler_is_passed_them(cluster, info, passed, expected):
    binary = "/usr/local/nvidia/toolkit/nvidia-container-runtime.cdi"
    cluster.add_plugin(OPERATOR_25_3, PRIVILEGED)
    cluster.items["runtimeclasses"] = [{"metadata": {"name": "nvidia-cdi"}, "handler": "nvidia-cdi"}]
    runtime = {"handlers": {"nvidia-cdi": binary}, "container_annotations": passed}
    assert doctor(info(runtime=runtime, kinds_without_gpus={binary: "management.nvidia.com/gpu"})) == expected


def test_compute_instances_are_refused_under_mixed_before_they_are_made(look, info, gpu):
    divided = info(gpus=[gpu("A100", ["1c.3g.20gb"] * 3)])
    for arguments in ({"node": divided}, {"planned": mig("1c.3g.20gb", "2c.3g.20gb")}):
        with pytest.raises(GpuError, match=r"no resource for .*1c\.3g\.20gb"):
            look(**arguments)
    assert look(divided, mig_strategy="single")["mig_strategy"] == "single"
    assert look(divided, mig("3g.20gb"))["mig_strategy"] == "mixed"


def test_the_plugin_is_privileged_where_selinux_confines_pods(look, info):
    assert "securityContext" not in look()["helm_values"]
    assert look(info(runtime={"selinux": True}))["helm_values"]["securityContext"] == PRIVILEGED


def test_hami_gets_no_cdi_strategy_on_a_runtime_that_rejects_groups_in_a_spec(look, info):
    assert look(info(version="1.7.15"), plugin="hami")["strategy"] == "envvar"
    assert look(info(version="1.7.16"), plugin="hami")["strategy"] == "cdi-annotations"
    with pytest.raises(GpuError, match=r"containerd 1\.7\.15 rejects.*1\.7\.16"):
        look(info(version="1.7.15"), plugin="hami", strategy="cdi-cri")
    by_handler = info(version="1.6.20", runtime={"container_annotations": ["cdi.k8s.io/*"]})
    assert look(by_handler, plugin="hami", strategy="cdi-annotations")["unready"] == []


@pytest.mark.parametrize("key", ["image", "imageNew"])
def test_hamis_certificate_job_comes_from_kubernetes_own_registry_by_digest(look, key):
    image = look(plugin="hami")["helm_values"]["scheduler"]["patch"][key]
    reference = "{registry}/{repository}:{tag}".format(**{"tag": "", **image})
    assert reference.startswith("registry.k8s.io/ingress-nginx/kube-webhook-certgen:v") and "@sha256:" in reference


def test_the_values_file_gives_no_command_that_would_break_an_older_plugins_nodes(cluster, look, info):
    cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"}, image="nvcr.io/nvidia/k8s-device-plugin:v0.17.4")
    for toolkit, has_command in (("1.17.8", False), ("1.20.0", True)):
        text = look(info(toolkit_version=toolkit))["files"]["nvidia-device-plugin.values.yaml"]
        assert ("helm upgrade" in text, "toolkit 1.17.8" in text) == (has_command, not has_command)


def test_a_mig_node_that_hami_does_not_serve_does_not_stop_it(cluster, look):
    record = json.dumps({"format": 1, "support": {"in_mig_mode": True, "mig_profiles": ["1g.5gb"]}})
    metadata = {
        "name": "gpu2",
        "labels": {"nvidia.com/gpu.present": "true"},
        "annotations": {labels_and_taints.ANNOTATION: record},
    }
    cluster.items["nodes"].append({"metadata": metadata, "spec": {}, "status": {}})
    assert look(plugin="hami")["mig_strategy"] == "none"
    metadata["labels"]["gpu"] = "on"
    with pytest.raises(GpuError, match="MIG instances of gpu2"):
        look(plugin="hami")


@pytest.mark.parametrize(
    ("hami", "profile", "named"), [(True, "1g.5gb", True), (False, "1c.3g.20gb", True), (False, "3g.20gb", False)]
)
def test_the_doctor_names_a_plugin_that_cannot_serve_the_instances(cluster, info, gpu, hami, profile, named):
    cluster.add_plugin({"MIG_STRATEGY": "mixed"}, PRIVILEGED, hami=hami)
    assert doctor(info(gpus=[gpu(profiles=[profile])])) == ["plugin-strategy-mismatch"] * named


def test_the_users_own_repository_does_not_get_our_tag(look):
    theirs = {"registry": "harbor.example", "repository": "liangjw/kube-webhook-certgen"}
    patch = look(plugin="hami", helm_values={"scheduler": {"patch": {"imageNew": theirs}}})["helm_values"]["scheduler"][
        "patch"
    ]
    assert patch["imageNew"] == theirs and "@sha256:" in patch["image"]["tag"]


def test_the_users_values_cannot_take_the_capability_that_strict_allocation_needs(look):
    values = {"securityContext": {"capabilities": {"add": ["SYS_NICE"]}}}
    with pytest.raises(GpuError, match="Add SYS_ADMIN"):
        look(strict_allocation=True, install=True, helm_values=values)


@pytest.mark.parametrize("plugin", ["nvidia", "hami", "operator"])
def test_by_default_a_plugin_that_the_run_replaces_leaves_envvar_unless_pods_rely_on_it(cluster, look, info, plugin):
    cluster.add_plugin({}, PRIVILEGED)
    settings = {
        "install": True,
        "plugin": plugin,
        "release": "nvidia-device-plugin",
        "namespace": "nvidia-device-plugin",
    }
    assert look(strict_allocation=None, **settings)["strategy"].startswith("cdi-")
    assert look(info(strictness_declined=True), strict_allocation=None, **settings)["strategy"] == "envvar"
    cluster.items["pods"][0]["spec"]["containers"] = [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]
    with pytest.raises(GpuError, match="would lose its GPU"):
        look(strict_allocation=None, **settings)


def test_a_new_node_is_refused_for_the_plugin_that_it_would_get(cluster, look):
    pod = cluster.add_plugin({})
    cluster.items["pods"] = []
    with pytest.raises(GpuError, match="uses envvar"):
        look(strict_allocation=None)
    pod["nodeSelector"] = {"pool": "other"}
    assert look(strict_allocation=None)["strategy"] == "cdi-cri"


def test_gkes_own_plugin_does_not_rely_on_the_variable(cluster, look, info):
    cluster.add_plugin({}, PRIVILEGED)["containers"][0]["command"] = ["/usr/bin/nvidia-gpu-device-plugin"]
    assert look(strict_allocation=None)["unready"] == doctor(info(accepts_variable=False)) == []


@pytest.mark.parametrize(
    ("node", "settings", "way"),
    [
        ({}, {"strategy": "envvar"}, "Choose another gpu_device_list_strategy"),
        ({"version": "1.6.20"}, {}, "gpu_device_list_strategy=cdi-annotations"),
        ({"version": "1.7.15"}, {"plugin": "hami"}, "gpu_device_list_strategy=volume-mounts"),
        ({"toolkit_version": "1.17.8"}, {}, "nvidia_toolkit_version"),
    ],
)
def test_by_default_nothing_falls_back_on_envvar(look, info, node, settings, way):
    with pytest.raises(GpuError, match=f"{way}.*gpu_strict_allocation=false"):
        look(info(**node), strict_allocation=None, **settings)


def test_the_nodes_wait_for_a_pod_of_the_new_plugin(cluster, monkeypatch):
    monkeypatch.setattr(strictness, "ROLLOUT_SECONDS", -1)
    template = cluster.add_plugin({"DEVICE_LIST_STRATEGY": "cdi-cri"}, SYS_ADMIN)
    (pod,) = cluster.items["pods"]
    pod["spec"]["containers"] = [{**template["containers"][0], "securityContext": NO_CAPABILITIES}]
    for cause, containers in (("has yet to be replaced", template["containers"]), ("is not Ready", None)):
        with pytest.raises(GpuError, match=f"were not made strict.*{cause}"):
            strictness.await_plugin(cluster, {"gpu1": Support()})
        pod["spec"]["containers"] = containers or pod["spec"]["containers"]
    pod["status"] = {"conditions": [{"type": "Ready", "status": "True"}]}
    assert strictness.await_plugin(cluster, {"gpu1": Support()}) is None


def test_hamis_values_open_no_port_on_the_nodes(look):
    values = look(plugin="hami")["helm_values"]
    assert [values[part]["service"]["type"] for part in ("scheduler", "devicePlugin")] == ["ClusterIP"] * 2


def test_a_node_whose_plugin_is_not_recognised_is_refused_until_the_user_decides(look):
    with pytest.raises(GpuError, match=r"cannot be told.*gpu_strict_allocation=true"):
        look(offering=["a static pod"], strict_allocation=None)
    assert look(offering=["a static pod"], strict_allocation=True)["unready"] == []


def test_a_run_that_will_not_make_the_node_strict_says_that_it_is_not(look):
    assert "no run has made it strict" in str(look(planned={"strict": False}, strict_allocation=None)["warnings"])


def test_one_nodes_mps_is_not_taken_for_the_clusters(cluster, look):
    mps = "version: v1\nsharing:\n  mps:\n    resources:\n    - {name: nvidia.com/gpu, replicas: 4}\n"
    cluster.add_plugin_with_configs({"default": mps, "mig": "flags: {migStrategy: mixed}"})
    labels = {"nvidia.com/gpu.present": "true", "nvidia.com/device-plugin.config": "mig"}
    cluster.items["nodes"].append({"metadata": {"name": "gpu2", "labels": labels}, "spec": {}, "status": {}})
    cluster.items["pods"].append({**cluster.items["pods"][0], "spec": {"nodeName": "gpu2", "containers": []}})
    result = look()
    assert (result["mig_strategy"], "config" in result["helm_values"]) == ("mixed", False)
    assert "sharing-strategy: mps" in result["files"]["manifests/node-gpu1.yaml"]
