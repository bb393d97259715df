"""Whole runs of gke_cos_pool, against a stand-in for kubectl."""

import json
import re

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client.kubectl import Kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import strictness
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.release import Release
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.gke import pool, provision, rollout
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan, Step
from ansible_collections.gpunode.provision.plugins.module_utils._node.pod import serve
from ansible_collections.gpunode.provision.plugins.modules import gke_cos_pool
from harness import ROOT


class Cluster:
    """Stands in for kubectl. It runs no pod."""

    context = "gke_shop_europe-west4_prod"

    def __init__(self):
        self.items = {}

    def add_node(self, name, pool_name="gpus", **more):
        labels = {**pool.SERVED, pool.POOL: pool_name, pool.ACCELERATOR: "nvidia-tesla-a100", "gpu": "on", **more}
        status = {"nodeInfo": {"containerRuntimeVersion": "containerd://2.0.4"}}
        self.items["node", name] = {"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}

    def list(self, kinds, _namespace=None, labels="", fields=""):
        asked = [kind.replace("classes", "classs")[:-1] for kind in kinds.split(",")]
        found = [item for (kind, _name), item in self.items.items() if kind in asked]
        # No pod here has a GPU.
        return [item for item in found if not fields and (not labels or labels in item["metadata"]["labels"])]

    def get(self, kind, name, _namespace=None):
        return self.items.get((kind.lower(), name))

    def send(self, _verb, items, *words):
        if "--dry-run=server" not in words:
            self.items.update({(item["kind"].lower(), item["metadata"]["name"]): item for item in items})
        return Result(0, json.dumps(items[0]), "")

    def run(self, verb, kind, name, *words):
        assert verb == "delete"
        if "--dry-run=server" not in words:
            del self.items[kind.lower(), name]

    def require(self, *_right):
        pass

    def flags_of(self, pool_name):
        return self.items["daemonset", f"gpu-node-{pool_name}"]["spec"]["template"]["spec"]["containers"][0]["command"]


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    found.add_node("a")
    monkeypatch.setattr(Kubectl, "of", lambda _params: found)
    monkeypatch.setattr(rollout, "wait", lambda *_arguments: None)
    return found


def run(check=False, **params):
    defaults = {name: spec.get("default") for name, spec in gke_cos_pool.ARGUMENTS.items()}
    return provision.run({**defaults, "pool": "gpus", "bundle": b"program", **params}, check)


def test_a_run_does_what_its_check_said_and_the_next_does_nothing(cluster):
    planned = run(check=True)["changes"]
    assert list(cluster.items) == [("node", "a")]
    assert run()["changes"] == planned
    kinds = ["Namespace", "RuntimeClass", "ResourceQuota", "DaemonSet", "ConfigMap", "DaemonSet"]
    assert [change.split()[1] for change in planned] == kinds
    assert not run()["changed"]


def test_the_old_program_goes_after_the_rollout(cluster):
    run()
    changes = [change.split()[:2] for change in run(bundle=b"newer")["changes"]]
    assert changes == [["create", "ConfigMap"], ["update", "DaemonSet"], ["delete", "ConfigMap"]]


def test_a_pool_is_strict_unless_the_user_has_declined_and_one_pools_counts_for_the_shared_plugin(cluster):
    assert "securityContext" not in run(plugin="nvidia", strict_allocation=False)["helm_values"]
    assert not run()["changed"]
    cluster.add_node("b", "more")
    assert "securityContext" in run(pool="more", plugin="nvidia")["helm_values"]
    assert "securityContext" in run()["helm_values"]
    assert ("--strict" in cluster.flags_of("gpus"), "--strict" in cluster.flags_of("more")) == (False, True)


@pytest.mark.parametrize(("strict", "strategy"), [(None, "cdi-annotations"), (False, "envvar")])
def test_hami_gets_envvar_only_without_strict_allocation(cluster, strict, strategy):
    assert run(strict_allocation=strict)["strategy"] == strategy


def test_a_plugin_that_needs_the_variable_is_changed_before_the_nodes(cluster, monkeypatch):
    add_plugin(cluster, "hami", "a", "hami-device-plugin")
    with pytest.raises(GpuError, match=r"uses envvar.*gke_cos_install=true.*gpu_strict_allocation=false"):
        run()
    seen = []

    def note(what):
        return lambda *_arguments: seen.append((what, "--strict" in cluster.flags_of("gpus")))

    monkeypatch.setattr(Release, "installed", None)
    monkeypatch.setattr(Release, "plan", lambda *_arguments: Plan([Step("upgrade", note("chart"))]))
    monkeypatch.setattr(strictness, "await_plugin", note("plugin"))
    monkeypatch.setattr(rollout, "wait", note("nodes"))
    run(install=True)
    assert seen == [("nodes", False), ("chart", False), ("plugin", False), ("nodes", True)]


def test_a_run_without_settings_keeps_those_of_the_pool_and_empty_ones_remove_them(cluster):
    mirrors, images = {"nvcr.io": "mirror.example.com/nvcr"}, {"pause": "own.example.com/pause:1"}
    run(driver_version="R580", image_mirrors=mirrors, images=images, take_over=True, namespace="gpus", plugin="nvidia")
    again = run()
    assert (again["changes"], again["plugin"]) == ([], "nvidia")
    run(driver_version="", image_mirrors={}, images={}, take_over=False)
    assert not re.search(r"R580|example\.com|--take-over", json.dumps(list(cluster.items.values())))


def test_an_external_driver_stays_external(cluster):
    run(driver="external")
    assert run()["changes"] == []


def test_a_pool_of_the_last_release_keeps_its_settings_and_loses_its_consent(cluster):
    for item in json.loads((ROOT / "tests/fixtures/cluster-0.3.0.json").read_text())["gke"]:
        cluster.items["daemonset", item["metadata"]["name"]] = item
    assert "--allow-disruption" in cluster.flags_of("gpus")
    run()
    assert cluster.flags_of("gpus")[-2:] == ["--strict", "--take-over"]
    text = json.dumps([item["spec"] for (kind, _name), item in cluster.items.items() if kind == "daemonset"])
    assert all(each in text for each in ("--version=R580", "own.example.com/pause:1", "mirror.example.com/nvcr/"))
    assert "container-toolkit:v1.20.0" not in text


def test_consent_reaches_the_pods_only_while_the_run_waits_for_them(cluster, monkeypatch, tmp_path):
    def pod_has_consent():
        until = cluster.items.get(("configmap", "gpu-node-gpus-consent"), {}).get("data", {}).get("until", "")
        (tmp_path / "until").write_text(until)
        return serve.has_consent()

    seen = []
    monkeypatch.setattr(serve.names, "POD_CONSENT_FILE", str(tmp_path / "until"))
    monkeypatch.setattr(rollout, "wait", lambda *_arguments: seen.append(pod_has_consent()))
    run(allow_disruption=True)
    assert "disruption" not in json.dumps(list(cluster.items.values()))
    assert not run()["changed"]
    # As after a run that was killed long ago.
    run(allow_disruption=True, timeout=-1)
    assert [*seen, pod_has_consent()] == [True, False, False, False]


def test_a_pool_is_not_set_up_from_two_namespaces(cluster):
    run()
    with pytest.raises(GpuError, match=r"from the namespace gpu-node.*\nNothing in the cluster was changed"):
        run(namespace="other")


def test_what_the_pools_share_goes_with_the_last(cluster):
    cluster.add_node("b", "more")
    run()
    run(pool="more")
    run(state="absent")
    assert ("runtimeclass", "nvidia-cdi") in cluster.items
    run(pool="more", state="absent")
    assert list(cluster.items) == [("node", "a"), ("node", "b")]


def test_a_partitioned_pool_that_is_scaled_to_zero_still_waits_for_its_instances(cluster):
    cluster.add_node("a", **{pool.PARTITION: "1g.5gb"})
    run(allow_reboot=True)
    del cluster.items["node", "a"]
    assert run(allow_empty=True)["changes"] == []
    assert "--mig" in cluster.flags_of("gpus")
    cluster.add_node("b")
    run()
    assert "--mig" not in cluster.flags_of("gpus")


def add_their_installer(cluster):
    """It has a pod on the node `a`."""
    spec = {"initContainers": [{"name": "install", "image": "cos-nvidia-installer:fixed"}], "containers": []}
    metadata = {"name": "theirs", "namespace": "kube-system", "uid": "1", "labels": {}}
    cluster.items["daemonset", "theirs"] = {
        "kind": "DaemonSet",
        "metadata": metadata,
        "spec": {"template": {"spec": spec}},
    }
    owner = {"creationTimestamp": "", "ownerReferences": [{"uid": "1"}]}
    cluster.items["pod", "theirs"] = {"kind": "Pod", "metadata": {**metadata, **owner}, "spec": {"nodeName": "a"}}


def test_a_pool_that_is_scaled_to_zero_gets_no_second_installer(cluster):
    add_their_installer(cluster)
    assert run()["driver"] == "kube-system/theirs"
    del cluster.items["node", "a"], cluster.items["pod", "theirs"]
    assert run(allow_empty=True)["changes"] == []
    assert run(allow_empty=True, driver="installer")["changes"][0] == "create DaemonSet gpu-driver-installer-gpus"


def test_a_pool_that_never_had_a_node_is_warned_of_other_installers(cluster):
    del cluster.items["node", "a"]
    assert "installs a driver" not in str(run(check=True, allow_empty=True))
    add_their_installer(cluster)
    result = run(allow_empty=True)
    assert result["driver"] == "installer"
    assert "whether kube-system/theirs installs a driver there" in str(result)


def test_an_empty_pools_installer_keeps_what_the_labels_gave_it_and_follows_the_settings(cluster):
    cluster.add_node("a", **{pool.PARTITION: "1g.5gb", pool.DRIVER_VERSION: "latest"})
    before = run(allow_reboot=True, return_files=True)["files"]["manifests/gpus.yaml"]
    del cluster.items["node", "a"]
    assert run(allow_empty=True, return_files=True)["files"]["manifests/gpus.yaml"] == before
    assert run(allow_empty=True, driver_version="R580")["changes"][0] == "update DaemonSet gpu-driver-installer-gpus"
    install, partition = cluster.items["daemonset", "gpu-driver-installer-gpus"]["spec"]["template"]["spec"][
        "initContainers"
    ]
    assert (install["command"][-1], partition["name"]) == ("--version=R580", "partition")


def add_plugin(cluster, name, node, component=None):
    """A release of that name, with a pod on the node."""
    metadata = {
        "name": name,
        "namespace": "gpu-node",
        "uid": name,
        "labels": {"app.kubernetes.io/component": component},
    }
    metadata["annotations"] = {"meta.helm.sh/release-name": name}
    spec = {"containers": [{"image": name}], "volumes": [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]}
    cluster.items["daemonset", name] = {"kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": spec}}}
    owner = {"creationTimestamp": "", "ownerReferences": [{"uid": name}]}
    cluster.items["pod", name] = {"kind": "Pod", "metadata": {**metadata, **owner}, "spec": {"nodeName": node}}


def test_no_plugin_is_installed_beside_a_dra_driver_that_serves_the_pools_gpus(cluster):
    add_plugin(cluster, "dra", "a")
    cluster.items["daemonset", "dra"]["spec"]["template"]["spec"] = {
        "containers": [{"image": "dra", "args": ["gpu-kubelet-plugin -v 4"]}]
    }
    with pytest.raises(GpuError, match="The DRA driver gpu-node/dra runs on the pool"):
        run(install=True)
    assert run(check=True)["changes"]


def test_a_partitioned_pool_gets_nvidias_plugin_and_so_do_the_pools_beside_it(cluster):
    assert "scheduler" in run(check=True)["helm_values"]
    cluster.add_node("b", "divided", **{pool.PARTITION: "1g.5gb"})
    assert run(pool="divided", allow_reboot=True)["helm_values"]["migStrategy"] == "mixed"
    assert run(check=True)["helm_values"]["migStrategy"] == "mixed"
    for _scaled_to_zero in (False, True):
        with pytest.raises(GpuError, match="HAMi cannot hand out the MIG instances of"):
            run(pool="divided", plugin="hami", allow_reboot=True, allow_empty=True)
        cluster.items.pop(("node", "b"), None)
    assert "scheduler" not in run(check=True)["helm_values"]


def test_a_partitioned_pool_brings_no_second_plugin_to_hamis_pool(cluster):
    add_plugin(cluster, "hami", "a", "hami-device-plugin")
    cluster.add_node("b", "divided", **{pool.PARTITION: "1g.5gb", "gpu": "off"})
    assert "scheduler" in run(check=True, strict_allocation=False)["helm_values"]
    for _scaled_to_zero in (False, True):
        affinity = run(pool="divided", allow_reboot=True)["helm_values"]["affinity"]["nodeAffinity"]
        terms = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        assert all({"key": "gpu", "operator": "NotIn", "values": ["on"]} in each["matchExpressions"] for each in terms)
        cluster.items.pop(("node", "a"), None), cluster.items.pop(("pod", "hami"), None)


@pytest.mark.parametrize(
    ("labels", "manifest"),
    [
        ({"cloud.google.com/gke-confidential-nodes-instance-type": "TDX"}, "daemonset-confidential.yaml"),
        ({"node.kubernetes.io/instance-type": "g4-standard-12"}, "daemonset-vgpu-latest.yaml"),
    ],
)
def test_a_pool_that_needs_another_of_googles_installers_does_not_get_ours(cluster, labels, manifest):
    cluster.add_node("a", **labels)
    for driver in ("auto", "installer"):
        with pytest.raises(GpuError, match=manifest):
            run(driver=driver)
    assert run(check=True, driver="external")["driver"] == "external"
    add_their_installer(cluster)
    assert run()["driver"] == "kube-system/theirs"


@pytest.mark.parametrize(
    ("machine", "last_word"), [("a4x-highgpu-4g", "--version=latest"), ("g4-standard-48", "install")]
)
def test_an_a4x_pool_gets_the_latest_driver_as_from_googles_manifest(cluster, machine, last_word):
    cluster.add_node("a", **{"node.kubernetes.io/instance-type": machine})
    run()
    (step,) = cluster.items["daemonset", "gpu-driver-installer-gpus"]["spec"]["template"]["spec"]["initContainers"]
    assert step["command"][-1] == last_word


def test_a_plugin_without_pods_keeps_its_strategy(cluster):
    add_plugin(cluster, "nvidia-device-plugin", "a")
    del cluster.items["node", "a"], cluster.items["pod", "nvidia-device-plugin"]
    with pytest.raises(GpuError, match="uses envvar"):
        run(allow_empty=True)
    result = run(allow_empty=True, strict_allocation=False)
    assert (result["plugin"], result["strategy"]) == ("nvidia", "envvar")
