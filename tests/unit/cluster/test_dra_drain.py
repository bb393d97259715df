"""Drains under a DRA driver, in a cluster that keeps kubelet's rules for claims, on a clock that moves in sleeps."""

import copy
import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.drain import claim, eviction, kubernetes
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import allocator, resources
from ansible_collections.gpunode.provision.plugins.module_utils._core import wait
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.modules import gpu_drain

GPU, CHANNEL, NIC = "gpu.nvidia.com", "compute-domain.nvidia.com", "dra.net"
ANNOTATION = "gpunode.provision/upgrade"
STOPS, STARTS, WIPES = 3, 4, 30
NO_API = 'error: the server doesn\'t have a resource type "resourceclaims"'
FORBIDDEN = 'Error from server (Forbidden): resourceclaims.resource.k8s.io is forbidden: User "a" cannot list resource'


class Cluster:
    """It has one node. A pod with a claim ends only while the driver runs, and slices outlast the driver."""

    def __init__(self):
        self.now, self.pods, self.claims, self.daemon_sets, self.log = 0, {}, {}, {}, []
        self.node = {
            "metadata": {"name": "gpu1", "resourceVersion": "1", "labels": {}, "annotations": {}},
            "spec": {},
            "status": {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {}},
        }
        self.devices, self.gpus, self.driver_works, self.served_at = [], 2, True, 0
        self.error, self.denied, self.unplaced = None, (), []

    def add(self, name, driver=None, *, daemon=True, program="sleep", claim_name=None, admin=False, **spec):
        spec = {"nodeName": "gpu1", "containers": [{"name": "a", "image": "a", "args": [f"{program} -v 4"]}], **spec}
        if driver:
            spec["resourceClaims"] = [{"name": "a", "resourceClaimName": claim_name or name}]
            result = {"driver": driver, "pool": "gpu1", "device": "gpu-0", "adminAccess": admin}
            self.claims[claim_name or name] = {"allocation": {"devices": {"results": [result]}}}
        if daemon:
            self.daemon_sets[name] = {"spec": {"template": {"spec": spec}}}
        self._create(name, spec, daemon, self.now)
        self.advance(0)
        return self.pods[name]

    def add_driver(self, **spec):
        return self.add("driver", program="gpu-kubelet-plugin", **spec)

    def _create(self, name, spec, daemon, starts):
        owners = [{"kind": "DaemonSet", "name": name, "controller": True}] if daemon else []
        metadata = {"name": name, "namespace": "n", "uid": f"{name}-{self.now}", "ownerReferences": owners}
        self.pods[name] = {"metadata": metadata, "spec": copy.deepcopy(spec), "status": {}, "from": starts, "to": 1e9}

    def runs(self, name):
        pod = self.pods.get(name)
        return bool(pod) and pod["from"] <= self.now < pod["to"] and (name != "driver" or self.driver_works)

    def advance(self, seconds):
        self.now += seconds
        if self.runs("driver"):
            self.served_at = self.now
            self.devices = [{"name": f"gpu-{n}", "attributes": {"type": {"string": "gpu"}}} for n in range(self.gpus)]
        elif self.devices and self.now >= self.served_at + WIPES:
            self.devices = []
            self.log.append("slices wiped")
        for name, pod in list(self.pods.items()):
            state = {"running": {}} if self.runs(name) else {"waiting": {"reason": "InvalidImageName"}}
            pod["status"]["containerStatuses"] = [{"name": "a", "state": state}]
            pod["status"]["conditions"] = [{"type": "Ready", "status": str(self.runs(name))}]
            can_end = not self.runs(name) and (self.runs("driver") or "resourceClaims" not in pod["spec"])
            if "deletionTimestamp" in pod["metadata"] and can_end:
                del self.pods[name]
                self.log.append(f"{name} ended")
                spec = self.daemon_sets.get(name, {}).get("spec", {}).get("template", {}).get("spec")
                if spec and spec.get("nodeSelector", {}).items() <= self.node["metadata"]["labels"].items():
                    self._create(name, spec, True, self.now + STARTS)

    def delete(self, name, takes=STOPS):
        self.pods[name]["metadata"]["deletionTimestamp"] = "now"
        self.pods[name]["to"] = min(self.pods[name]["to"], self.now + takes)

    def get(self, kind, name, _namespace=None):
        return copy.deepcopy(self.node if kind == "node" else self.daemon_sets.get(name))

    def list(self, kind, *_namespace, fields="", **_selectors):
        if kind == "pods" and fields == "spec.nodeName=":
            return copy.deepcopy(self.unplaced)
        if kind.endswith(".resource.k8s.io") and self.error:
            raise kubectl.failure(Result(1, "", self.error), "kubectl get")
        spec = {"nodeName": "gpu1", "pool": {"name": "gpu1", "generation": 1}, "devices": self.devices}
        claims = [{"metadata": {"name": key, "namespace": "n"}, "status": each} for key, each in self.claims.items()]
        found = {
            "pods": [*self.pods.values()],
            "resourceslices": [{"spec": spec}] if self.devices else [],
            "resourceclaims": claims,
        }
        return copy.deepcopy(found[kind.partition(".")[0]])

    def require(self, _verb, resource, _namespace, _purpose):
        if resource in self.denied:
            raise Refused(resource)

    def run(self, verb, kind, name, *words, **_options):
        if kubernetes.DRY in words:
            return Result(0, "", "")
        if verb == "drain":
            return self._drain(words)
        if kind == "node":
            with open(words[1].partition("=")[2], encoding="utf-8") as stream:
                patch = json.load(stream)
            self.node["spec"].update(patch.get("spec", {}))
            self.node["metadata"]["annotations"].update(patch["metadata"]["annotations"])
            return Result(0, "", "")
        others = sorted(each for each in self.pods if each != name and self.runs(each))
        self.log.append(f"{'pause' if verb == 'patch' else verb} {name} beside {','.join(others) or 'none'}")
        if verb == "patch":
            self.pods[name]["spec"]["containers"][0]["image"] = words[1]
            self.pods[name]["to"] = self.now + STOPS
        else:
            self.delete(name)
        return Result(0, "", "")

    def _drain(self, words):
        def left():
            return [name for name, pod in self.pods.items() if not pod["metadata"]["ownerReferences"]]

        if "--dry-run=client" in words:
            return Result(0, "".join(f"evicting pod n/{name} (dry run)\n" for name in left()), "")
        for name in left():
            self.delete(name)
        deadline = self.now + int(words[-1].partition("=")[2][:-1])
        while left() and self.now < deadline:
            self.advance(1)
        return Result(int(bool(left())), "", "")


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    clock = SimpleNamespace(monotonic=lambda: found.now, sleep=found.advance)
    monkeypatch.setattr(wait, "time", clock)
    monkeypatch.setattr(eviction, "time", clock)
    monkeypatch.setattr(kubectl.Kubectl, "of", lambda _params: found)
    return found


@pytest.fixture
def reach(cluster, info):
    defaults = {name: spec.get("default") for name, spec in gpu_drain.ARGUMENTS.items()}
    node = {"host": "gpu1", "name": "gpu1", "info": info()}

    def run(*states, check=False, **params):
        given = {**defaults, "node": node, "timeout": 60, **params}
        return [kubernetes.run({**given, "state": state}, check) for state in states][-1]

    return run


def holders(cluster):
    return [pod["metadata"]["name"] for pod in resources.holders(cluster, "gpu1")]


def test_a_pod_holds_a_gpu_by_any_claim_that_takes_one(cluster):
    cluster.add("named", GPU)
    cluster.add("sharing", GPU, claim_name="named")
    made = {"resourceClaimName": "made"}
    cluster.add("templated", GPU, claim_name="made")["spec"]["resourceClaims"] = [{"resourceClaimTemplateName": "t"}]
    cluster.pods["templated"]["status"]["resourceClaimStatuses"] = [made]
    cluster.add("extended")["status"]["extendedResourceClaimStatus"] = made
    cluster.add("elsewhere", GPU)["metadata"]["namespace"] = "other"
    cluster.add("nic", NIC)
    cluster.add("channel", CHANNEL)
    cluster.add("monitor", GPU, admin=True)
    assert holders(cluster) == ["named", "sharing", "templated", "extended"]


@pytest.mark.parametrize("error", [NO_API, FORBIDDEN])
def test_a_node_without_the_driver_needs_neither_the_api_nor_the_right(cluster, reach, error):
    cluster.add("nic", NIC)
    cluster.error = error
    assert holders(cluster) == []
    assert reach("drained", "paused", "running", "returned")["changes"] == ["uncordon gpu1"]


def test_claims_that_cannot_be_read_under_the_driver_are_not_taken_for_none(cluster):
    cluster.add_driver()
    cluster.add("work", GPU)
    cluster.error = FORBIDDEN
    with pytest.raises(kubectl.ForbiddenError):
        holders(cluster)


def test_a_missing_right_to_list_claims_is_refused_before_the_cordon(cluster, reach):
    cluster.add_driver()
    cluster.denied = ["resourceclaims.resource.k8s.io"]
    with pytest.raises(Refused, match="resourceclaims"):
        reach("drained")
    assert not cluster.node["spec"]


def test_the_driver_stops_last_and_starts_first_once_its_old_slices_are_gone(cluster, reach):
    cluster.add_driver()
    cluster.add("monitor", GPU, admin=True)
    cluster.add("work", GPU, daemon=False)
    reach("drained", "paused", "running")
    assert cluster.log == [
        "work ended",
        "pause monitor beside driver",
        "pause driver beside none",
        "slices wiped",
        "delete driver beside none",
        "driver ended",
        "delete monitor beside driver",
        "monitor ended",
    ]
    assert cluster.runs("monitor")
    assert not reach("running")["changed"]


def test_a_check_names_the_pods_of_both_drivers_and_no_others(cluster, reach):
    cluster.add("domains", program="compute-domain-kubelet-plugin")
    cluster.add("imex", CHANNEL)
    cluster.add("nic", NIC)
    assert reach("paused", check=True)["changes"] == ["pause n/imex", "pause n/domains"]
    assert not cluster.log


def test_the_driver_runs_until_a_deleted_pod_has_ended(cluster, reach):
    cluster.add_driver()
    cluster.add("imex", CHANNEL)
    reach("drained")
    del cluster.daemon_sets["imex"]
    cluster.delete("imex", takes=20)
    with pytest.raises(Failed, match="n/imex on gpu1 did not stop within 10 s"):
        reach("paused", timeout=10)
    reach("paused")
    assert cluster.log == ["imex ended", "pause driver beside none"]


@pytest.mark.parametrize(
    ("driver", "grace", "options", "more"),
    [(GPU, 30, [], 0), (NIC, 0, [], 0), (GPU, 0, [], 10), (GPU, 30, ["--grace-period=0"], 10)],
)
def test_a_claim_of_a_pod_without_a_grace_period_gets_time_to_be_unprepared(
    cluster, reach, driver, grace, options, more
):
    cluster.add_driver()
    cluster.add("work", driver, daemon=False, terminationGracePeriodSeconds=grace)
    reach("drained", options=options)
    assert cluster.now == STOPS + more


def test_a_lost_gpu_is_not_hidden_by_the_slices_from_before(cluster, reach):
    cluster.add_driver()
    reach("drained", "paused")
    cluster.gpus = 1
    with pytest.raises(Failed, match=r"it offers 1 of gpu\.nvidia\.com, and had 2"):
        reach("running")
    assert "offers its GPUs" in reach("running", same_layout=False)["msg"]
    cluster.devices[0]["taints"] = [{"key": "xid", "effect": "NoSchedule"}]
    with pytest.raises(Failed, match="it offers no GPU resource"):
        reach("running", same_layout=False, timeout=0)


def test_a_driver_that_does_not_start_leaves_a_rollback_possible(cluster, reach):
    cluster.add_driver()
    cluster.add("monitor", GPU)
    reach("drained", "paused")
    cluster.driver_works = False
    with pytest.raises(Failed, match=r"has not unprepared the claims of n/monitor.*n/driver is not ready"):
        reach("running")
    reach("drained", "paused")
    cluster.driver_works = True
    reach("running", "returned")
    assert cluster.runs("monitor")


def test_a_driver_that_was_not_ready_before_keeps_no_pod_paused(cluster, reach):
    cluster.add_driver()
    cluster.add("domains", program="compute-domain-kubelet-plugin")["to"] = 0
    cluster.add("monitor", GPU)
    reach("drained", "paused")
    cluster.pods["domains"].update({"spec": cluster.daemon_sets["domains"]["spec"]["template"]["spec"], "to": 0})
    reach("running")
    assert cluster.runs("monitor")


def test_a_sick_node_is_drained_though_its_driver_unprepares_nothing(cluster, reach):
    cluster.add_driver()
    cluster.add("work", GPU, daemon=False)
    cluster.driver_works = False
    cluster.advance(WIPES)
    assert not reach("drained")["deferred"]
    before = cluster.now
    assert not reach("drained")["deferred"]
    assert cluster.now - before == 1
    reach("paused")
    cluster.driver_works = True
    reach("running")
    assert "work" not in cluster.pods


def test_a_node_is_not_returned_while_a_paused_pod_has_its_old_claim(cluster, reach):
    cluster.add_driver()
    cluster.add("monitor", GPU)
    reach("drained", "paused")
    cluster.driver_works = False
    with pytest.raises(Failed, match="n/monitor after 60 s, so gpu1 stays cordoned"):
        reach("returned")
    assert cluster.node["spec"]["unschedulable"]
    cluster.driver_works = True
    assert reach("returned")["changes"] == ["uncordon gpu1"]


@pytest.mark.parametrize("surges", [False, True])
def test_a_claim_that_would_stay_prepared_is_refused_before_the_cordon(cluster, reach, surges):
    cluster.add_driver()
    cluster.add("first", GPU, claim_name="one")
    reach("drained", check=True)
    if surges:
        cluster.daemon_sets["first"]["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1}}
    else:
        cluster.add("second", GPU, claim_name="one")
    with pytest.raises(Refused, match="would hand the ResourceClaim n/one on"):
        reach("drained")
    assert not cluster.node["spec"]


def test_a_move_to_dra_waits_for_slices_and_not_for_the_device_plugin(cluster, reach):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [allocator.KEEP_OFF]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    cluster.add("plugin", runtimeClassName="nvidia", affinity=affinity)
    cluster.node["status"]["allocatable"] = {"nvidia.com/gpu": "8"}
    reach("drained", "paused")
    assert "devices" not in json.loads(cluster.node["metadata"]["annotations"][ANNOTATION])
    cluster.node["metadata"]["labels"][allocator.LABEL] = allocator.DRA
    del cluster.pods["plugin"]
    with pytest.raises(Failed, match=r"s: it offers no GPU resource\. "):
        reach("running", same_layout=False)
    cluster.add_driver()
    assert "offers its GPUs" in reach("running")["msg"]


def test_a_move_back_does_not_count_the_slices_that_outlast_the_driver(cluster, reach):
    cluster.node["metadata"]["labels"][allocator.LABEL] = allocator.DRA
    cluster.add_driver(nodeSelector={allocator.LABEL: allocator.DRA})
    reach("drained", "paused")
    known = claim.read(cluster.node, claim.Run("upgrade", None))
    assert (known.allocatable, known.devices) == ({}, {GPU: 2})
    cluster.node["metadata"]["labels"].clear()
    del cluster.pods["driver"]
    cluster.add("probe", GPU, daemon=False)
    cluster.delete("probe")
    with pytest.raises(Failed, match=r"s: it offers no GPU resource\. "):
        reach("running", same_layout=False, timeout=0)
    assert cluster.devices
    cluster.node["status"]["allocatable"] = {"nvidia.com/gpu": "2"}
    assert "offers its GPUs" in reach("running", same_layout=False)["msg"]


CLAIMING = {"resourceClaims": [{"name": "a", "resourceClaimTemplateName": "whole"}]}
LIMITED = {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}


def leave_unplaced(cluster, reach, asks, node="gpu1"):
    """The scheduler finds no room for the pod that follows the paused one of `monitor`."""
    cluster.add_driver()
    cluster.add("monitor", GPU)
    reach("drained", "paused")
    pod = cluster.pods.pop("monitor")
    pod["spec"] = {"containers": [{"name": "a", "image": "a"}], "nodeSelector": {"name": node}, **asks}
    pod["status"] = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    cluster.node["metadata"]["labels"]["name"] = "gpu1"
    cluster.unplaced.append(pod)


@pytest.mark.parametrize("asks", [CLAIMING, LIMITED])
def test_a_daemon_set_that_a_new_layout_has_no_device_for_is_named_and_not_waited_for(cluster, reach, asks):
    leave_unplaced(cluster, reach, asks)
    with pytest.raises(Failed, match="n/monitor has no new pod there"):
        reach("running")
    before = cluster.now
    (warning,) = reach("running", same_layout=False)["warnings"]
    assert "n/monitor" in warning and "Pending" in warning
    assert kubernetes.SCHEDULER_SECONDS <= cluster.now - before < 60


@pytest.mark.parametrize(("asks", "node"), [({}, "gpu1"), (CLAIMING, "gpu2")])
def test_a_new_layout_excuses_no_other_missing_pod(cluster, reach, asks, node):
    leave_unplaced(cluster, reach, asks, node)
    with pytest.raises(Failed, match="n/monitor has no new pod there"):
        reach("running", same_layout=False)


def test_an_unplaced_pod_does_not_excuse_a_node_that_offers_nothing(cluster, reach):
    leave_unplaced(cluster, reach, CLAIMING)
    cluster.gpus = 0
    with pytest.raises(Failed, match="it offers no GPU resource"):
        reach("running", same_layout=False)
