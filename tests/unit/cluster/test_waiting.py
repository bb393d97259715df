"""The waits of drains and rollouts, on a clock that moves only when the code sleeps."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl, status
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import removal
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.drain import kubernetes, slurm
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.gke import rollout
from ansible_collections.gpunode.provision.plugins.module_utils._core import wait
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.modules import gpu_drain

READY = [{"type": "Ready", "status": "True"}]
NEVER = float("inf")


@pytest.fixture
def clock(monkeypatch):
    found = SimpleNamespace(now=0, pauses=[])

    def sleep(seconds):
        found.now += seconds
        found.pauses.append(seconds)

    monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: found.now, sleep=sleep))
    return found


class Cluster:
    """Its node gpu1 is drained, and has one DaemonSet pod with a GPU, which stops at the time `stops`."""

    def __init__(self, clock):
        self.clock, self.stops, self.answers_from, self.claimed, self.commands = clock, 0, 0, True, []
        self.offered, self.observed = "2", 1

    def get(self, kind, name, namespace=None):
        if self.clock.now < self.answers_from:
            raise kubectl.failure(Result(1, "", "Unable to connect to the server: EOF"), "kubectl get")
        if kind == "pod":
            return self.pod if self.clock.now < self.stops else None
        if kind == "daemonset":
            metadata = {"name": name, "namespace": namespace, "uid": "1", "generation": 1}
            return {"metadata": metadata, "status": {"observedGeneration": self.observed}}
        record = {"format": 1, "turn": "1", "ours": True, "allocatable": {"nvidia.com/gpu": 2}}
        annotations = {"gpunode.provision/upgrade": json.dumps(record)} if self.claimed else {}
        return {
            "metadata": {"name": "gpu1", "resourceVersion": "1", "annotations": annotations},
            "status": {"conditions": READY, "allocatable": {"nvidia.com/gpu": self.offered}},
        }

    @property
    def pod(self):
        owner = {"kind": "DaemonSet", "name": "exporter", "uid": "1", "controller": True}
        metadata = {"name": "exporter-a", "namespace": "n", "uid": "2", "ownerReferences": [owner]}
        state = {"running": {}} if self.clock.now < self.stops else {"terminated": {}}
        image = next((words[4] for words in self.commands if words[:2] == ("patch", "pod")), "exporter")
        return {
            "metadata": {**metadata, "creationTimestamp": ""},
            "spec": {"nodeName": "gpu1", "runtimeClassName": "nvidia", "containers": [{"name": "a", "image": image}]},
            "status": {"containerStatuses": [{"name": "a", "state": state}]},
        }

    def list(self, kind, *_namespace, **_selectors):
        return [self.pod] if kind == "pods" else []

    def run(self, *words):
        self.commands.append(words)


@pytest.fixture
def cluster(monkeypatch, clock):
    found = Cluster(clock)
    monkeypatch.setattr(kubectl.Kubectl, "of", lambda _params: found)
    return found


@pytest.fixture
def drain(cluster, info):
    defaults = {name: spec.get("default") for name, spec in gpu_drain.ARGUMENTS.items()}
    node = {"host": "gpu1", "name": "gpu1", "info": info()}
    return lambda **params: kubernetes.run({**defaults, "node": node, **params}, False)


@pytest.mark.parametrize(("stops", "timeout", "waited"), [(0, 60, kubernetes.SETTLE_SECONDS), (25, 60, 25), (0, 3, 3)])
def test_pods_are_paused_once_they_have_stopped_and_no_other_can_start(cluster, clock, drain, stops, timeout, waited):
    cluster.stops = stops
    assert drain(state="paused", timeout=timeout)["changes"] == ["pause n/exporter-a"]
    assert clock.now == waited


def test_a_pod_that_does_not_stop_fails_the_pause(cluster, drain):
    cluster.stops = NEVER
    with pytest.raises(Failed, match="n/exporter-a on gpu1 did not stop within 60 s"):
        drain(state="paused", timeout=60)


def test_no_pod_is_paused_on_a_node_in_service(cluster, drain):
    cluster.claimed = False
    with pytest.raises(Refused, match="is in service"):
        drain(state="paused")
    assert not cluster.commands


def test_a_node_runs_once_the_api_server_answers_and_its_gpus_are_back(cluster, clock, drain):
    cluster.answers_from = 20
    assert "offers its GPUs" in drain(state="running", timeout=60)["msg"]
    assert clock.now == 20
    cluster.offered = "1"
    with pytest.raises(Failed, match=r"after 60 s: it offers 1 of nvidia\.com/gpu, and had 2"):
        drain(state="running", timeout=60)


@pytest.mark.parametrize(("stops", "warnings"), [(5, 0), (NEVER, 1)])
def test_a_removal_waits_for_the_plugins_pod_and_warns_if_it_stays(cluster, clock, stops, warnings):
    cluster.stops = stops
    assert len(removal.await_gone(cluster, [cluster.pod]).warnings) == warnings
    assert clock.now == min(stops, removal.LEAVE_SECONDS)


@pytest.mark.parametrize(("done_at", "left", "waited"), [([8, 16, 24], 0, 24), ([8, 16, NEVER], 1, 26), ([], 0, 0)])
def test_a_rollout_gets_its_time_anew_for_each_node(clock, done_at, left, waited):
    behind = status.await_rollout(lambda: [each for each in done_at if each > clock.now], len, 10)
    assert (len(behind), clock.now) == (left, waited)


def test_a_pool_is_not_ready_before_its_controller_has_seen_the_change(cluster):
    agent = {"metadata": {"name": "gpu-node-a", "namespace": "n"}}
    rollout.wait(cluster, "a", agent, None, 10)
    cluster.observed = 0
    with pytest.raises(Failed, match="after 10 s"):
        rollout.wait(cluster, "a", agent, None, 10)


class Slurm:
    """Its node has a job until the time `ends`, and does not respond until then."""

    def __init__(self, clock, ends, states, reason=""):
        self.clock, self.ends, self.updates = clock, ends, []
        self.state = slurm.Node("gpu1", "elsewhere", frozenset(states), reason, None)

    def node(self, _name):
        silent = {"NOT_RESPONDING"} if self.clock.now < self.ends else set()
        return replace(self.state, states=self.state.states | silent)

    def jobs(self, _node):
        return ["job 7"] if self.clock.now < self.ends else []

    def update(self, _node, *settings):
        self.updates.append(settings[0])
        self.state = replace(self.state, states=frozenset({settings[0].partition("=")[2]}))


@pytest.mark.parametrize(("ends", "deferred"), [(500, False), (NEVER, True)])
def test_slurm_is_asked_less_and_less_often_for_a_job_to_end(clock, ends, deferred):
    found = Slurm(clock, ends, {"ALLOCATED"})
    outcome = slurm.drained(found, found.node("gpu1"), 600, False)
    assert (outcome.changed, outcome.deferred, found.updates) == (True, deferred, ["State=DRAIN"])
    assert (clock.pauses[0], max(clock.pauses)) == (1, 30)
    assert clock.now <= 600


def test_a_slurm_node_is_returned_only_once_slurmd_has_reported(clock):
    found = Slurm(clock, 100, {"DRAIN"}, slurm.UPGRADE)
    with pytest.raises(Failed, match="has not reported to slurmctld within 60 s"):
        slurm.returned(found, found.node("gpu1"), 60, False)
    assert not found.updates
    assert slurm.returned(found, found.node("gpu1"), 60, False).changed
    assert found.updates == ["State=RESUME"]
