"""A live move from the device plugin to DRA, and back. The tests follow one another, and leave both nodes on DRA."""

from functools import partial

import pytest
from harness import clusters, dra, fleets, kills

LABEL = "gpunode.provision/allocator"
FIRST, SECOND = "dra1", "second.example"


@pytest.fixture(scope="module")
def to_dra(cluster, upgrade):
    chart = cluster.chart(dra.CHART)
    return partial(upgrade, nvidia_kubernetes_plugin="dra", nvidia_kubernetes_chart=chart, nvidia_verify_cluster=True)


@pytest.fixture(scope="module")
def to_plugin(upgrade):
    return partial(upgrade, nvidia_kubernetes_plugin="nvidia", nvidia_verify_cluster=True)


@pytest.fixture(scope="module", autouse=True)
def workloads(cluster):
    """`old` asks by a limit and starts on the first node. `new` has a claim, and waits for a node with DRA."""
    cluster.wait(lambda: all(map(fleets.offers_its_gpus, cluster.get("nodes"))), "the GPUs")
    cluster.kubectl("cordon", SECOND)
    anywhere = {key: value for key, value in clusters.pod_spec(None).items() if key != "affinity"}
    cluster.apply(clusters.deployment("old", anywhere), dra.template(), clusters.deployment("new", dra.pod_spec()))
    clusters.running_pod(cluster, "old")
    cluster.kubectl("uncordon", SECOND)
    yield
    cluster.kubectl("delete", "deployments,daemonsets,pods", "--selector=test=yes", "--cascade=foreground")


class Offers(fleets.Watch):
    """Also follows which nodes offer GPUs in either way, and notes any that does so in both."""

    def __enter__(self):
        self.now, self.both = {"limits": set(), "claims": set()}, set()
        self._follow("nodes", fleets.offers_its_gpus, [], partial(self._note, "limits"))
        self._follow("resourceslices", lambda each: each["spec"].get("devices"), [], partial(self._note, "claims"))
        return super().__enter__()

    def _note(self, way, names):
        self.now[way] = {node for node in (FIRST, SECOND) if any(node in name for name in names)}
        self.both |= self.now["limits"] & self.now["claims"]


def assert_in_service(cluster, nodes, on_dra=()):
    assert (fleets.cordoned(cluster), fleets.claimed(cluster)) == (set(), set())
    for name, node in nodes.items():
        found, moved = cluster.get("node", name), name in on_dra
        assert found["metadata"]["labels"].get(LABEL) == ("dra" if moved else None)
        assert not found["spec"].get("taints")
        assert (fleets.offers_its_gpus(found), len(dra.devices(cluster, name))) == (not moved, 2 * moved)
        assert node.run("test -e /etc/gpu-node/upgrade.json", check=False).returncode


def as_daemon_set(name, spec):
    return {**clusters.deployment(name, spec), "kind": "DaemonSet"}


def test_a_move_that_would_strand_a_workload_names_it_and_changes_nothing(cluster, to_dra):
    before = clusters.fingerprint(cluster)
    run = to_dra(check=False)
    assert run.code and "would no longer be scheduled: Deployment default/old." in run.text, run
    assert "gpu_allow_disruption=true" in run.text
    assert clusters.fingerprint(cluster) == before


@pytest.mark.extended
def test_a_check_says_what_would_move_and_changes_nothing(cluster, to_dra):
    before = clusters.fingerprint(cluster)
    run = to_dra("--check", gpu_allow_disruption=True)
    assert "the GPUs move from the device plugin to DRA" in run.text, run
    assert clusters.fingerprint(cluster) == before


@pytest.mark.extended
def test_a_move_takes_no_other_change_with_it(cluster, to_dra):
    before = clusters.fingerprint(cluster)
    run = to_dra(check=False, gpu_allow_disruption=True, nvidia_driver_package_version="580.178.04")
    assert run.code and "this is pending too: the driver changes" in run.text, run
    assert clusters.fingerprint(cluster) == before


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("every-gpu", "GPU-"),
        pytest.param("no-start", "no GPU is offered by the DRA driver", marks=pytest.mark.extended),
    ],
)
def test_a_failure_at_the_first_node_leaves_both_on_the_device_plugin(cluster, nodes, to_dra, fault, cause):
    nodes[FIRST].configure(dra_fault=fault)
    with Offers(cluster, has_tenants=False) as watch:
        run = to_dra(check=False, gpu_allow_disruption=True, nvidia_upgrade_drain_timeout=40)
    nodes[FIRST].configure(dra_fault=None)
    assert run.code and "with what it had: driver 580.142 and the device plugin" in run.text, run
    assert cause in run.text.partition("and the device plugin")[2], run
    assert (watch.cordons, watch.both) == ([set(), {FIRST}, set()], set())
    assert_in_service(cluster, nodes)
    clusters.assert_has_just_its_gpu(cluster, nodes[SECOND], clusters.running_pod(cluster, "old"))


def test_one_node_moves_without_consent_while_the_other_has_room(cluster, nodes, to_dra):
    old = clusters.running_pod(cluster, "old")
    with Offers(cluster, has_tenants=False) as watch:
        run = to_dra(gpu_hosts="dra1")
    assert "the GPUs move from the device plugin to DRA" in run.text.partition("dra1: upgraded")[2], run
    assert "Nodes: 1 proved, 0 busy, 0 failed; checked with pods." in run.text, run
    assert (watch.cordons, watch.both) == ([set(), {FIRST}, set()], set())
    assert_in_service(cluster, nodes, [FIRST])
    assert clusters.running_pod(cluster, "old")["metadata"]["uid"] == old["metadata"]["uid"]
    dra.assert_has_just_its_gpu(cluster, nodes[FIRST], clusters.running_pod(cluster, "new"))


def test_the_rest_moves_with_consent_and_a_second_run_changes_nothing(cluster, nodes, to_dra):
    anywhere = {key: value for key, value in clusters.pod_spec(None).items() if key != "affinity"}
    cluster.apply(as_daemon_set("holder", {**anywhere, "nodeSelector": {"kubernetes.io/hostname": SECOND}}))
    holder, new = (clusters.running_pod(cluster, app) for app in ("holder", "new"))
    with Offers(cluster, has_tenants=False) as watch:
        to_dra(gpu_allow_disruption=True)
    assert (watch.cordons, watch.both) == ([set(), {SECOND}, set()], set())
    assert_in_service(cluster, nodes, nodes)
    # Its GPU is on offer to claims now.
    assert cluster.get("pod", holder["metadata"]["name"]) is None
    assert clusters.running_pod(cluster, "new")["metadata"]["uid"] == new["metadata"]["uid"]
    assert to_dra().changed == 0
    cluster.kubectl("delete", "daemonset", "holder")


@pytest.mark.extended
def test_the_way_back_releases_every_claim_and_the_old_workload_runs_again(cluster, nodes, to_plugin):
    cluster.apply(as_daemon_set("claimer", dra.pod_spec(FIRST)))
    clusters.running_pod(cluster, "claimer")
    refused = to_plugin(check=False, gpu_hosts="dra1")
    assert refused.code and "DaemonSet default/claimer, Deployment default/new." in refused.text, refused
    with Offers(cluster, has_tenants=False) as watch:
        to_plugin(gpu_hosts="dra1", gpu_allow_disruption=True)
    assert (watch.cordons, watch.both) == ([set(), {FIRST}, set()], set())
    assert_in_service(cluster, nodes, [SECOND])
    assert dra.claim_specs(nodes[FIRST]) == []
    clusters.assert_has_just_its_gpu(cluster, nodes[FIRST], clusters.running_pod(cluster, "old"))
    dra.assert_has_just_its_gpu(cluster, nodes[SECOND], clusters.running_pod(cluster, "new"))
    cluster.kubectl("delete", "daemonset", "claimer")


@pytest.mark.extended
def test_a_move_whose_controller_was_killed_is_finished_by_a_run_that_names_no_plugin(
    cluster, nodes, upgrade, to_dra, to_plugin
):
    forwards, back = (partial(play, gpu_hosts="dra1", gpu_allow_disruption=True) for play in (to_dra, to_plugin))
    tasks = kills.tasks_of(forwards)
    kills.kill(back, {"key": next(key for key, name, _seconds in tasks if name == "Hand the GPUs over"), "after": 2})
    assert fleets.cordoned(cluster) == {FIRST}
    upgrade(nvidia_verify_cluster=True)
    assert_in_service(cluster, nodes, [SECOND])
    for moment in kills.chosen(tasks, 1):
        back()
        kills.kill(forwards, moment)
        forwards()
        assert_in_service(cluster, nodes, nodes)
