"""Whole runs of gpu_cluster_verify on a node that a DRA driver serves, against a stand-in for kubectl."""

import json
import re

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl, status
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.diagnose import examination
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import verification
from ansible_collections.gpunode.provision.plugins.module_utils._core import finding
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.modules import gpu_cluster_verify
from harness.simulation import bundle

READY = [{"type": "Ready", "status": "True"}]
LABEL = "gpunode.provision/allocator"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "1 cannot allocate all claims"}]}
PLUGIN = {
    "runtimeClassName": "nvidia-cdi",
    "containers": [{"image": "plugin", "env": [{"name": "DEVICE_LIST_STRATEGY", "value": "cdi-cri"}]}],
    "volumes": [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
}
IN_INIT = {
    "phase": "Pending",
    "initContainerStatuses": [{"name": "init-container", "state": {"running": {}}}],
    "containerStatuses": [{"name": "gpus", "state": {"waiting": {"reason": "PodInitializing"}}}],
}


def kubelet_plugin(program="gpu-kubelet-plugin"):
    return {"containers": [{"image": "dra", "command": ["bash", "-c"], "args": [f"{program} -v 4"]}]}


def device(name, uuid, kind="gpu", version="580.65.6"):
    attributes = {"type": {"string": kind}, "driverVersion": {"version": version}}
    return {"name": name, "attributes": {**attributes, **({"uuid": {"string": uuid}} if uuid else {})}}


def ended(report):
    state = {"terminated": {"message": json.dumps(report)}}
    return {"phase": "Succeeded", "containerStatuses": [{"name": "probe", "state": state}]}


class Cluster:
    """It has the node gpu1, whose two GPUs somebody's DRA driver serves."""

    def __init__(self):
        self.node = {"metadata": {"name": "gpu1", "labels": {}}, "status": {"conditions": READY}}
        self.daemon_sets, self.elsewhere, self.pod_status = {"dra": kubelet_plugin()}, set(), {"conditions": READY}
        self.devices = [device("gpu-0", "GPU-a"), device("gpu-1", "GPU-b")]
        self.classes, self.version = ["gpu.nvidia.com", "mig.nvidia.com"], "v1"
        self.claimed, self.blocked, self.gives, self.leaks = {}, set(), None, []
        self.made, self.deleted, self.asked, self.errors, self.lacks = [], [], [], {}, None
        self.on_list = lambda _kind: None

    def list(self, kind, namespace=None, labels="", fields=""):
        kind = kind.partition(".")[0]
        self.asked.append(kind)
        self.on_list(kind)
        if kind in self.errors:
            raise self.errors[kind]
        if kind == "pods" and "verify" not in labels:
            return [] if fields else [self._pod(name) for name in self.daemon_sets.keys() - self.elsewhere]
        spec = {"nodeName": "gpu1", "pool": {"name": "gpu1", "generation": 1}, "devices": self.devices}
        api = f"resource.k8s.io/{self.version}"
        return {
            "nodes": [self.node],
            "daemonsets": [self._daemon_set(name) for name in self.daemon_sets],
            "runtimeclasses": [{"metadata": {"name": "nvidia-cdi"}, "handler": "nvidia-cdi"}],
            "resourceslices": [{"spec": spec}] if self.devices else [],
            "deviceclasses": [{"apiVersion": api, "metadata": {"name": name}} for name in self.classes],
            "resourceclaims": [self._claim(name, held) for name, held in self.claimed.items()],
            "pods": self.of_kind("Pod"),
            "priorityclasses": self.of_kind("PriorityClass"),
        }.get(kind, [])

    def _daemon_set(self, name):
        metadata = {"name": name, "namespace": "gpu", "uid": name, "generation": 1}
        spec = {"template": {"spec": self.daemon_sets[name]}}
        return {"metadata": metadata, "spec": spec, "status": {"observedGeneration": 1}}

    def _pod(self, name):
        metadata = {"name": f"{name}-x", "namespace": "gpu", "uid": "", "creationTimestamp": ""}
        owners = {"ownerReferences": [{"uid": name}]}
        return {"metadata": {**metadata, **owners}, "spec": {"nodeName": "gpu1"}, "status": self.pod_status}

    def _claim(self, name, held):
        results = [{"driver": "gpu.nvidia.com", "pool": "gpu1", "device": each} for each in held]
        allocation = {"devices": {"results": results}}
        return {"metadata": {"name": name, "namespace": "default"}, "status": {"allocation": allocation}}

    def of_kind(self, kind):
        return [each for each in self.made if each["kind"] == kind]

    def requests(self):
        return [each["spec"]["spec"]["devices"]["requests"][0] for each in self.of_kind("ResourceClaimTemplate")]

    def send(self, _verb, items):
        for item in items:
            item["metadata"].update(uid="1", creationTimestamp="2020-01-01T00:00:00Z")
            self.made.append({**item, "status": self._outcome(item["spec"])} if item["kind"] == "Pod" else item)

    def _outcome(self, pod):
        uuid = "GPU-a"
        if claims := pod.get("resourceClaims"):
            templates = {each["metadata"]["name"]: each for each in self.of_kind("ResourceClaimTemplate")}
            selected = re.findall(r"(?:GPU|MIG)-\w+", str(templates[claims[0]["resourceClaimTemplateName"]]["spec"]))
            uuid = next(iter(selected), "MIG-new")
        elif not pod["containers"][0]["resources"]:
            return ended({"nodes": self.leaks})
        visible = [uuid] if self.gives is None else self.gives
        report = {"nodes": [f"nvidia{minor}" for minor in range(len(visible))], "visible": visible, "context": True}
        return UNSCHEDULABLE if uuid in self.blocked else ended(report)

    def run(self, _verb, kinds, *words):
        self.deleted.append((kinds, *words))

    def require(self, verb, kind, *_others):
        if (verb, kind) == self.lacks:
            raise Refused(kind)

    def offer(self, allocatable, capacity=2):
        counts = {"allocatable": allocatable, "capacity": capacity}
        self.node["status"].update({key: {"nvidia.com/gpu": str(count)} for key, count in counts.items()})


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    monkeypatch.setattr(kubectl.Kubectl, "of", lambda _params: found)
    monkeypatch.setattr(status, "POLL_SECONDS", 0.01)
    # A tenth of the time, so that a node which never settles costs little.
    attempts = verification.wait.attempts
    monkeypatch.setattr(verification.wait, "attempts", lambda seconds, pause: attempts(seconds / 10, pause))
    return found


@pytest.fixture
def node(info, gpu):
    return info(gpus=[{**gpu(), "uuid": uuid} for uuid in ("GPU-a", "GPU-b")], driver_version="580.65.06")


def verify(node=None, **params):
    defaults = {name: spec.get("default") for name, spec in gpu_cluster_verify.ARGUMENTS.items()}
    nodes = [{"host": "gpu1", "info": node}] if node else []
    return verification.run({**defaults, "nodes": nodes, "bundle": bundle(), "timeout": 2, **params})


def verdict(node=None, **params):
    (found,) = verify(node, **params)["nodes"]
    return f"{found['status']}: {found['reason']}"


def findings(node):
    answer = examination.run({"nodes": [{"host": "gpu1", "info": node}]})["gpu1"]
    assert not answer["unchecked"]
    return finding.fold(answer["findings"])


def partition(node, *uuids):
    node["gpus"][1].update(mig_mode="enabled", mig_devices=[{"uuid": each, "profile": "1g.5gb"} for each in uuids])


def test_a_pod_with_a_claim_gets_its_device_and_pods_without_one_get_none(cluster, node):
    (found,) = verify(node)["nodes"]
    assert (found["status"], found["allocator"], found["allocatable"]) == ("proved", "dra", {"gpu.nvidia.com": 2})
    assert [(each["resource"], each["device"]) for each in found["checks"]] == [("gpu.nvidia.com", "GPU-b")]
    assert [each["runtime_class"] for each in found["cheats"]] == [None, "nvidia-cdi"]
    assert not findings(node)


def test_a_node_with_no_label_and_no_host_is_found_by_its_slice(cluster):
    assert verdict() == "proved: None"
    cluster.daemon_sets = {}
    assert verdict() == "proved: None"


@pytest.mark.parametrize(
    ("gives", "reason"),
    [(["GPU-a"], "and the pod got GPU-a"), (["GPU-a", "GPU-b"], "got GPU-a, GPU-b"), ([], "is CDI on")],
)
def test_any_device_but_the_allocated_one_fails_the_node(cluster, node, gives, reason):
    cluster.gives = gives
    assert re.fullmatch(rf"failed: the pod's claim was allocated gpu-1 \(GPU-b\).*{reason}.*", verdict(node))


def test_a_pod_without_a_claim_is_tried_even_where_none_cheats(cluster, node):
    cluster.leaks = ["nvidia0"]
    assert "failed: a pod with no claim got /dev/nvidia0" in verdict(node, strict_allocation=False)
    assert "NVIDIA_VISIBLE_DEVICES" not in str([pod["spec"] for pod in cluster.of_kind("Pod")])


def test_only_a_free_device_is_claimed_and_a_full_node_is_unproved(cluster, node):
    cluster.claimed = {"job": ["gpu-1"], "gpu-verify-ended-0-gpu-x": ["gpu-0"]}
    assert verify(node)["nodes"][0]["checks"][0]["device"] == "GPU-a"
    cluster.claimed = {"job": ["gpu-0", "gpu-1"]}
    assert verdict(node) == "unproved: other claims hold all of its gpu.nvidia.com"
    assert len(cluster.requests()) == 1
    assert "changed the DRA driver" in verify(node, require_pods=True)["msg"]


def test_another_device_is_tried_when_the_scheduler_does_not_give_one(cluster, node):
    cluster.blocked = {"GPU-b"}
    assert verify(node)["nodes"][0]["checks"][0]["device"] == "GPU-a"
    cluster.blocked = {"GPU-a", "GPU-b"}
    assert re.match("failed: .*cannot allocate all claims", verdict(node))


def test_mig_devices_are_claimed_by_their_own_class(cluster, node):
    partition(node, "MIG-c", "MIG-d")
    cluster.devices[1:] = [device("gpu-1-mig-0", "MIG-c", "mig"), device("gpu-1-mig-1", "MIG-d", "mig")]
    assert verdict(node) == "proved: None"
    assert [each["exactly"]["deviceClassName"] for each in cluster.requests()] == ["gpu.nvidia.com", "mig.nvidia.com"]
    assert not findings(node)


def test_a_driver_that_makes_instances_is_asked_for_none_while_it_has_whole_gpus(cluster, node):
    partition(node, "MIG-made")
    cluster.devices += [device("gpu-1-mig-0", "", "mig"), device("gpu-vfio-0", "GPU-x", "vfio")]
    assert verdict(node) == "proved: None"
    assert [each["exactly"]["deviceClassName"] for each in cluster.requests()] == ["gpu.nvidia.com"]
    assert not findings(node)
    cluster.claimed, cluster.blocked = {"job": ["gpu-1-mig-0"]}, {"GPU-a", "GPU-b"}
    assert verdict(node).startswith("unproved")


def test_the_claim_has_the_api_version_of_its_class(cluster, node):
    cluster.version = "v1beta1"
    verify(node)
    assert cluster.of_kind("ResourceClaimTemplate")[0]["apiVersion"] == "resource.k8s.io/v1beta1"
    assert cluster.requests()[0]["deviceClassName"] == "gpu.nvidia.com"


def test_a_run_removes_its_claims_and_those_of_a_run_that_was_killed(cluster, node):
    verify(node)
    (own,) = cluster.deleted
    assert re.fullmatch(r"pods,resourceclaimtemplates\S+,resourceclaims\S+,priorityclasses", own[0])
    assert "--wait=false" not in own
    assert all(each["metadata"]["labels"]["gpunode.provision/verify"] in own[2] for each in cluster.made)
    verify(node)
    assert cluster.deleted[1][:3] == own[:3]


def test_a_pod_that_is_made_anew_takes_its_template_with_it(cluster, node):
    cluster.blocked = {"GPU-b"}
    verify(node)
    first = cluster.of_kind("ResourceClaimTemplate")[0]["metadata"]["name"]
    assert cluster.deleted[0][:2] == ("pod,resourceclaimtemplates.resource.k8s.io", first)


@pytest.mark.parametrize("verb", ["create", "list", "delete"])
def test_a_missing_right_is_refused_before_anything_is_made(cluster, node, verb):
    cluster.lacks = (verb, "resourceclaimtemplates.resource.k8s.io")
    with pytest.raises(Refused):
        verify(node)
    assert not cluster.made


def _label(cluster, value):
    cluster.node["metadata"]["labels"][LABEL] = value
    cluster.elsewhere, cluster.devices = {"dra"}, []


def _taint(cluster, effect):
    cluster.devices[0]["taints"] = [{"key": "gpu.nvidia.com/xid", "value": "79", "effect": effect}]


def test_a_taint_that_keeps_no_claim_off_is_no_fault(cluster, node):
    _taint(cluster, "None")
    assert verdict(node) == "proved: None"
    assert not findings(node)


FAULTS = [
    (lambda it: it.devices.pop(), "lack GPU-b", "dra-slices-differ"),
    (lambda it: it.devices.append(device("gpu-2", "GPU-c")), "list gpu-2 (GPU-c)", "dra-slices-differ"),
    (
        lambda it: it.devices.insert(0, device("gpu-0", "GPU-a", version="580.65.60")),
        "state the driver 580.65.60",
        "dra-slices-differ",
    ),
    (lambda it: _taint(it, "NoSchedule"), "reports gpu-0 as unhealthy", "dra-device-unhealthy"),
    (lambda it: it.devices.clear(), "no ResourceSlice", "dra-offers-nothing"),
    (lambda it: it.classes.remove("gpu.nvidia.com"), "no DeviceClass gpu.nvidia.com", "dra-class-missing"),
    (lambda it: it.daemon_sets.update({"nvidia-device-plugin": PLUGIN}), "both hand out", "dra-beside-plugin"),
    (lambda it: it.offer(2), "given out twice", "dra-beside-plugin"),
    (lambda it: it.daemon_sets.update(other=kubelet_plugin()), "compete", "dra-driver-twice"),
    (lambda it: vars(it).update(pod_status=IN_INIT, devices=[]), "not Ready", "dra-driver-waiting"),
    (lambda it: vars(it).update(pod_status={"phase": "Pending"}), "not Ready", "dra-driver-down"),
    (lambda it: _label(it, "dra"), "no DRA driver has a pod", "dra-driver-absent"),
    (lambda it: _label(it, "none"), "run `upgrade` again", "allocator-move-interrupted"),
]


@pytest.mark.parametrize(("cause", "reason", "name"), FAULTS)
def test_a_fault_fails_the_node_with_no_pod_and_is_the_doctors_one_finding(cluster, node, cause, reason, name):
    cause(cluster)
    found = verdict(node)
    assert found.startswith("failed")
    assert reason in found
    assert not cluster.made
    assert [each["id"] for each in findings(node)] == [name]


def test_a_node_that_has_just_come_to_dra_is_awaited_and_its_old_capacity_is_no_fault(cluster, node):
    cluster.daemon_sets["nvidia-device-plugin"], cluster.elsewhere = PLUGIN, {"nvidia-device-plugin"}
    cluster.offer(2)
    cluster.on_list = lambda _kind: cluster.asked.count("resourceslices") > 2 and cluster.offer(0)
    assert verdict(node) == "proved: None"
    assert not findings(node)


def test_a_node_that_has_just_gone_back_is_the_plugins_although_its_slice_lingers(cluster, node):
    cluster.daemon_sets["nvidia-device-plugin"], cluster.elsewhere = PLUGIN, {"dra"}
    cluster.offer(0)
    cluster.on_list = lambda _kind: cluster.asked.count("resourceslices") > 2 and cluster.offer(2)
    (found,) = verify(node)["nodes"]
    assert (found["status"], found["allocator"]) == ("proved", "device-plugin")
    assert [(each["id"], each["severity"]) for each in findings(node)] == [("dra-slices-stale", "warning")]
    cluster.devices = []
    assert not findings(node)


def test_a_driver_for_compute_domains_alone_may_run_beside_the_plugin(cluster, node):
    cluster.daemon_sets = {"nvidia-device-plugin": PLUGIN, "dra": kubelet_plugin("compute-domain-kubelet-plugin")}
    cluster.devices = []
    cluster.offer(2)
    assert verdict(node) == "proved: None"
    assert not findings(node)


def test_a_cluster_without_dra_is_not_asked_about_it_and_needs_no_right_to_be(cluster, node):
    cluster.daemon_sets, cluster.errors = {"nvidia-device-plugin": PLUGIN}, {"resourceslices": kubectl.ForbiddenError()}
    cluster.offer(2)
    assert verdict(node) == "proved: None"
    assert not [kind for kind in cluster.asked if kind.startswith(("resource", "device"))]
    assert cluster.deleted[0][0] == "pods,priorityclasses"
    assert not findings(node)


@pytest.mark.parametrize(
    "runtime", [{"native_cdi": False}, {"version": "1.6.20", "native_cdi": None}, {"spec_dirs": ["/etc/cdi"]}]
)
def test_the_doctor_names_a_runtime_that_cannot_give_a_claim_its_devices(cluster, node, runtime):
    node["runtime"].update(runtime)
    assert [each["id"] for each in findings(node)] == ["dra-cdi-off"]


def test_a_version_with_two_parts_is_the_same_as_its_semantic_form(cluster, node):
    cluster.devices = [device("gpu-0", "GPU-a", version="550.78.0"), device("gpu-1", "GPU-b", version="550.78.0")]
    assert not findings({**node, "driver_version": "550.78"})
