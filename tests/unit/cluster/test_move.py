"""Which workloads a move between the device plugin and DRA would strand, and which pods it cannot move."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import placement
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.move import stranded, survey, switch
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


class Listing:
    """Answers `list` with the objects that it was given, by kind."""

    def __init__(self, **objects):
        self.objects = objects

    def list(self, kind, *_where, **_selectors):
        return self.objects.get(kind.partition(".")[0], [])


def node(name, offers=None, labels=None, version="v1.34.3", ready="True", **spec):
    status = {
        "allocatable": offers or {GPU: "2"},
        "conditions": [{"type": "Ready", "status": ready}],
        "nodeInfo": {"kubeletVersion": version},
    }
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": status}


def pod(name, on="a", limits=None, owner=None, labels=None, **spec):
    owners = [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else []
    container = {"resources": {"limits": {GPU: "1"} if limits is None else limits}}
    return {
        "metadata": {"name": name, "namespace": "n", "ownerReferences": owners, "labels": labels},
        "spec": {"nodeName": on, "containers": [container], **spec},
    }


def claiming(name, **more):
    return pod(name, limits={}, resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}], **more)


def claims(**result):
    results = [{"driver": "gpu.nvidia.com", "pool": "a", "device": "gpu-0", **result}]
    return [{"metadata": {"name": "c", "namespace": "n"}, "status": {"allocation": {"devices": {"results": results}}}}]


def left(pods, *others, target="dra", moving=None, **objects):
    nodes = {each["metadata"]["name"]: each for each in (moving or node("a"), *others)}
    return [each["metadata"]["name"] for each in stranded.find(Listing(pods=pods, **objects), nodes, ["a"], target)]


@pytest.mark.parametrize(
    ("other", "spec", "is_stranded"),
    [
        (node("b"), {}, False),
        (node("b", unschedulable=True), {}, True),
        (node("b", ready="False"), {}, True),
        (node("b", {MIG: "7"}), {}, True),
        (node("b"), {"nodeSelector": {"rack": "1"}}, True),
        (node("b", labels={"rack": "1"}), {"nodeSelector": {"rack": "1"}}, False),
        (node("b", taints=[TAINT]), {}, True),
        (node("b", taints=[TAINT]), {"tolerations": [{"key": "team", "value": "a"}]}, False),
        (node("b", taints=[TAINT]), {"tolerations": [{"key": "team", "value": "b"}]}, True),
        (node("b", taints=[{**TAINT, "effect": "PreferNoSchedule"}]), {}, False),
    ],
)
def test_a_pod_is_stranded_unless_a_node_that_stays_would_take_it(other, spec, is_stranded):
    assert left([pod("job", **spec)], other) == ["job"] * is_stranded


def test_room_is_counted_once_and_after_what_runs_there():
    assert left([pod("one"), pod("two"), pod("there", on="b")], node("b")) == ["two"]
    assert left([pod("small"), pod("large", limits={GPU: "2"})], node("b"), node("c", {GPU: "1"})) == []


def test_a_pod_without_a_gpu_is_not_stranded():
    assert left([pod("web", limits={"cpu": "1"})]) == []


@pytest.mark.parametrize(
    ("classes", "labels", "limits", "is_stranded"),
    [
        (None, {}, None, False),
        ({"extendedResourceName": GPU}, {}, None, False),
        ({}, {}, None, True),
        (None, {}, {MIG: "1"}, True),
        (None, {}, {f"{GPU}.shared": "1"}, True),
        (None, {f"{GPU}.product": "A100-MIG-1g.5gb"}, None, True),
        (None, {f"{GPU}.product": "A100-SHARED"}, None, True),
    ],
)
def test_from_kubernetes_1_36_a_limit_of_whole_gpus_is_served_by_the_class(classes, labels, limits, is_stranded):
    found = [] if classes is None else [{"metadata": {"name": "gpu.nvidia.com"}, "spec": classes}]
    moving = node("a", labels=labels, version="v1.36.1-eks-1")
    assert left([pod("job", limits=limits)], moving=moving, deviceclasses=found) == ["job"] * is_stranded


def test_on_the_way_back_claims_are_stranded_and_limits_are_not():
    assert left([claiming("new"), pod("old")], node("b"), target="device-plugin", resourceclaims=claims()) == ["new"]


@pytest.mark.parametrize("result", [{"adminAccess": True}, {"driver": "compute-domain.nvidia.com"}])
def test_on_the_way_back_any_claim_is_stranded_also_beside_a_limit(result):
    both = pod("both", resourceClaims=claiming("")["spec"]["resourceClaims"])
    pods = [claiming("alone"), both, claiming("elsewhere", on="b")]
    assert left(pods, node("b"), target="device-plugin", resourceclaims=claims(**result)) == ["alone", "both"]


def test_a_host_that_is_not_in_a_cluster_without_dra_does_not_stop_the_upgrade_of_the_others():
    info = {"names": ["gone"], "boot_id": "1", "kubelet": True, "gpus": [], "runtime": {}}
    params = {"allocator": "device-plugin", "nodes": [{"host": "gone", "info": info}]}
    assert survey.run(Listing(nodes=[node("a")]), params)["moves"] == {}
    with pytest.raises(Refused, match="no node for gone"):
        survey.run(Listing(nodes=[node("a", labels={"gpunode.provision/allocator": "dra"})]), params)


@pytest.mark.parametrize(
    ("owner", "labels", "name"),
    [
        (None, None, "Pod n/p"),
        (("ReplicaSet", "web-5d8"), {"pod-template-hash": "5d8"}, "Deployment n/web"),
        (("ReplicaSet", "web"), None, "ReplicaSet n/web"),
        (("Job", "train"), None, "Job n/train"),
    ],
)
def test_a_pod_is_named_by_its_workload(owner, labels, name):
    assert stranded.workload_of(pod("p", owner=owner, labels=labels)) == name


def test_a_static_pod_with_a_gpu_stops_the_move_of_its_node_alone():
    cluster = Listing(pods=[pod("fixed", owner=("Node", "a"))])
    switch.refuse_immovable(cluster, ["b"], "dra")
    with pytest.raises(Refused, match="static pod n/fixed"):
        switch.refuse_immovable(cluster, ["a"], "dra")


@pytest.mark.parametrize("result", [{}, {"adminAccess": True}, {"driver": "compute-domain.nvidia.com"}])
def test_a_daemon_set_that_no_taint_keeps_off_could_never_release_its_claim(result):
    def cluster(toleration):
        found = claiming("watch-x", owner=("DaemonSet", "watch"), tolerations=[{"operator": "Exists", **toleration}])
        return Listing(pods=[found], resourceclaims=claims(**result))

    switch.refuse_immovable(cluster({"key": GPU}), ["a"], "device-plugin")
    with pytest.raises(Refused, match="DaemonSet n/watch"):
        switch.refuse_immovable(cluster({}), ["a"], "device-plugin")


@pytest.mark.parametrize(
    ("operator", "values", "admitted"),
    [
        ("In", ["4"], ["4"]),
        ("NotIn", ["4"], ["x", None]),
        ("Exists", [], ["4", "x"]),
        ("DoesNotExist", [], [None]),
        ("Gt", ["3"], ["4"]),
        ("Lt", ["4"], []),
    ],
)
def test_each_operator_of_a_node_affinity(operator, values, admitted):
    terms = [{}, {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    spec = {"affinity": {"nodeAffinity": required}}
    assert [each for each in ("4", "x", None) if placement.admits(spec, "a", {"k": each} if each else {})] == admitted
