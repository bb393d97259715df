"""Whole runs of gpu_cluster_verify, against a stand-in for kubectl whose pods end as a test says."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl, status
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import verification
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.modules import gpu_cluster_verify
from harness.simulation import bundle

READY = [{"type": "Ready", "status": "True"}]
GOOD = {"nodes": ["nvidia1"], "visible": ["GPU-a"], "context": True, "memory_mib": 1024}


def ended(report):
    state = {"terminated": {"message": json.dumps(report)}}
    return {"phase": "Succeeded", "containerStatuses": [{"name": "probe", "state": state}]}


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


class Cluster:
    """It has the node gpu1 with 80 shares, and a plugin there."""

    def __init__(self):
        metadata = {"name": "gpu1", "labels": {}, "annotations": {"hami.io/node-nvidia-register": "[]"}}
        offered = {"nvidia.com/gpu": "80"}
        self.node = {"metadata": metadata, "status": {"conditions": READY, "allocatable": offered, "capacity": offered}}
        self.plugin_labels, self.held, self.events, self.pods = {}, 0, [], []
        self.honest, self.cheat, self.denies = ended(GOOD), ended({"nodes": []}), False

    def list(self, kind, namespace=None, labels="", fields=""):
        plugin = {"name": "nvidia-device-plugin", "namespace": "p", "uid": "1", "generation": 1}
        if kind == "daemonsets":
            volumes = [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
            pod = {"runtimeClassName": "nvidia-cdi", "containers": [{"image": "plugin"}], "volumes": volumes}
            metadata = {**plugin, "labels": self.plugin_labels}
            return [{"metadata": metadata, "spec": {"template": {"spec": pod}}, "status": {"observedGeneration": 1}}]
        if kind == "pods" and fields:
            containers = [{"resources": {"limits": {"nvidia.com/gpu": self.held}}}]
            return [{"metadata": {"name": "job"}, "spec": {"containers": containers}}]
        if kind == "pods" and "verify" not in labels:
            metadata = {**plugin, "creationTimestamp": "", "ownerReferences": [{"uid": "1"}]}
            return [{"metadata": metadata, "spec": {"nodeName": "gpu1"}, "status": {"conditions": READY}}]
        classes = [{"metadata": {"name": name}, "handler": name} for name in ("nvidia", "nvidia-cdi", "kata")]
        return {"nodes": [self.node], "runtimeclasses": classes, "pods": self.pods, "events": self.events}.get(kind, [])

    def get(self, _kind, _name):
        return self.node

    def send(self, _verb, items):
        for item in (each for each in items if each["kind"] == "Pod"):
            cheats = "annotations" in item["metadata"]
            if cheats and self.denies:
                refusal = 'Error from server: admission webhook "validate.kyverno.svc" denied the request'
                raise kubectl.failure(Result(1, "", refusal), "kubectl create")
            item["metadata"]["uid"] = "2"
            self.pods.append({**item, "status": self.cheat if cheats else self.honest})

    def run(self, *_words):
        pass

    require = run

    def cheating_classes(self):
        return [pod["spec"].get("runtimeClassName") for pod in self.pods if "annotations" in pod["metadata"]]


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    monkeypatch.setattr(kubectl.Kubectl, "of", lambda _params: found)
    monkeypatch.setattr(status, "POLL_SECONDS", 0.05)
    return found


def run(node=None, **params):
    defaults = {name: spec.get("default") for name, spec in gpu_cluster_verify.ARGUMENTS.items()}
    nodes = [{"host": "gpu1", "info": node}] if node else []
    return verification.run({**defaults, "nodes": nodes, "bundle": bundle(), "timeout": 1, **params})


def test_a_pod_that_gets_a_gpu_without_asking_fails_the_node(cluster, info):
    assert not run(info())["failed"]
    assert cluster.cheating_classes() == ["nvidia", "nvidia-cdi"]
    cluster.cheat = ended({"nodes": ["nvidia0", "nvidia1"]})
    result = run(info())
    assert result["failed"]
    assert "class nvidia and no GPU request got /dev/nvidia0" in result["msg"]


def test_a_pod_without_a_class_cheats_too_where_nvidias_handler_is_the_default(cluster, info):
    run(info(runtime={"default_handler": "nvidia"}))
    assert None in cluster.cheating_classes()


def test_a_node_outside_the_run_is_tried_with_the_class_of_its_plugin(cluster):
    run()
    assert cluster.cheating_classes() == ["nvidia-cdi"]


@pytest.mark.parametrize(
    ("declined", "asked", "tried"), [(True, None, False), (False, False, False), (True, True, True)]
)
def test_no_pod_cheats_where_the_user_has_declined_strict_allocation(cluster, info, declined, asked, tried):
    run(info(strictness_declined=declined), strict_allocation=asked)
    assert bool(cluster.cheating_classes()) == tried


def test_an_admission_policy_that_denies_a_cheating_pod_is_no_failure(cluster, info):
    cluster.denies = True
    assert run(info())["nodes"][0]["status"] == "proved"


def test_a_full_node_is_unproved_which_fails_a_run_that_changed_the_plugin(cluster):
    cluster.held, cluster.honest = 80, unschedulable("1 Insufficient nvidia.com/gpu")
    result = run()
    assert (result["failed"], result["nodes"][0]["status"]) == (False, "unproved")
    assert "0 proved, 0 busy, 1 unproved, 0 failed" in result["msg"]
    assert run(require_pods=True)["failed"]


@pytest.mark.parametrize(
    ("message", "event", "status"),
    [
        ("0/1 nodes are available: 1 8/8 CardInsufficientMemory.", "", "unproved"),
        ("0/1 nodes are available: 1 NodeUnfitPod.", "1 nodes CardInsufficientMemory(gpu1)", "unproved"),
        ("0/1 nodes are available: 1 node unregistered.", "", "failed"),
        ("0/1 nodes are available: 1 8/8 CardNotHealth.", "", "failed"),
    ],
)
def test_under_hami_a_node_is_full_only_if_its_scheduler_says_so(cluster, message, event, status):
    cluster.plugin_labels = {"app.kubernetes.io/component": "hami-device-plugin"}
    cluster.held, cluster.honest, cluster.events = 1, unschedulable(message), [{"message": event}]
    assert run()["nodes"][0]["status"] == status


def test_without_a_plugin_the_handler_is_proved_by_a_pod_that_names_a_device(cluster):
    cluster.node["status"] = {"conditions": READY}
    assert run(handler_device="0", selector="pool=gpus")["nodes"][0]["status"] == "proved"
    (container,) = cluster.pods[0]["spec"]["containers"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "0"} in container["env"]
    assert cluster.cheating_classes() == ["nvidia-cdi"]
    cluster.honest = ended({"nodes": []})
    assert run(handler_device="0", selector="pool=gpus")["failed"]
