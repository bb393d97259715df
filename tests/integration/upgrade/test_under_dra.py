"""Three tainted workers move to DRA as the guide says, and are then run as usual. The tests follow one another."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import yaml
from harness import clusters, dra, fleets, repairs, upgrades
from lab import Node
from lab.kube import Cluster

pytestmark = pytest.mark.extended

GUIDE = Path(__file__).parents[3] / "docs/guides/dra.md"
NAMES = FIRST, SECOND, THIRD = "under1", "under2", "under3"
# The DRA driver tolerates NVIDIA's own key anyway.
TAINTS = ["nvidia.com/gpu=present:NoSchedule", "dedicated=gpu:NoSchedule"]
DEDICATED = {"key": "dedicated", "operator": "Exists"}
INVENTORY = {
    "gpu_serial": 2,
    "nvidia_driver_package_version": upgrades.OLD,
    "nvidia_kubernetes_install": True,
    "nvidia_kubernetes_taints": TAINTS,
    "nvidia_upgrade_drain_timeout": 120,
}
ALL_MIG = [{"gpus": [0, 1], "profiles": {"3g.20gb": 2}}]


@pytest.fixture(scope="module")
def cluster():
    with Cluster.create("under-control") as found:
        found.node.keep_channel()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: found.join(found.create_node(name, "debian13", "2xa100")), NAMES))
        chart = found.chart("nvidia-device-plugin")
        clusters.play(found, [*map(Node, NAMES)], **INVENTORY, nvidia_kubernetes_chart=chart)
        yield found


@pytest.fixture(scope="module")
def play(cluster):
    def run(name, *options, **variables):
        playbook = f"gpunode.provision.{name}"
        return clusters.play(cluster, [*map(Node, NAMES)], *options, playbook=playbook, **{**INVENTORY, **variables})

    return run


@pytest.fixture(scope="module")
def to_dra(cluster, play):
    return partial(play, "upgrade", nvidia_kubernetes_plugin="dra", nvidia_kubernetes_chart=cluster.chart(dra.CHART))


def tolerant(spec):
    return {**spec, "tolerations": [*spec["tolerations"], DEDICATED], "terminationGracePeriodSeconds": 1}


def start_tenants(cluster, name):
    """A Deployment with a claim, and a DaemonSet with admin access, as the GPU Operator's validator has."""
    cluster.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
    cluster.apply(
        dra.template(),
        dra.template("admin", adminAccess=True, allocationMode="All"),
        clusters.deployment(f"work-{name}", tolerant(dra.pod_spec(name))),
        {**clusters.deployment(f"watch-{name}", tolerant(dra.pod_spec(name, "admin"))), "kind": "DaemonSet"},
    )
    return [clusters.running_pod(cluster, f"{app}-{name}") for app in ("work", "watch")]


def instances(node):
    return set(re.findall(r"UUID: (MIG-[^)]+)", node.run("nvidia-smi -L").stdout))


def assert_in_service(cluster):
    assert (fleets.cordoned(cluster), fleets.claimed(cluster), fleets.paused_pods(cluster)) == (set(), set(), [])


def assert_tenants_have_their_gpus(cluster, node):
    work, watch = (clusters.running_pod(cluster, f"{app}-{node.name}") for app in ("work", "watch"))
    dra.assert_has_just_its_gpu(cluster, node, work)
    assert dra.seen_uuids(cluster, watch) == {gpu["uuid"] for gpu in node.gpus}


def test_two_nodes_move_as_one_batch_after_the_canary(cluster, to_dra):
    assert "the GPUs move from the device plugin to DRA" in to_dra("--check").text
    with fleets.Watch(cluster, has_tenants=False) as watch:
        run = to_dra()
    assert watch.cordons[:3] == [set(), {FIRST}, set()] and {SECOND, THIRD} in watch.cordons
    assert "checked with pods" in run.summary, run
    assert_in_service(cluster)
    assert [len(dra.devices(cluster, name)) for name in NAMES] == [2, 2, 2]
    assert not any(map(fleets.offers_its_gpus, cluster.get("nodes")))


def test_the_guides_pod_gets_one_gpu(cluster):
    template, pod = yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    pod["spec"]["tolerations"].append(DEDICATED)
    cluster.apply(template, pod)
    name = cluster.wait_for_pod("gpu-test", phases=["Succeeded"])["spec"]["nodeName"]
    (seen,) = re.findall(r"UUID: ([^)]+)", cluster.kubectl("logs", "gpu-test").stdout)
    assert seen in {each["uuid"] for each in dra.devices(cluster, name).values()}
    cluster.kubectl("delete", "pod", "gpu-test")


def test_a_busy_node_is_sound_and_keeps_its_pods(cluster, play):
    before = start_tenants(cluster, FIRST)
    for name in ("doctor", "verify"):
        play(name, f"--limit={FIRST}")
    run = play("accept", f"--limit={FIRST}", check=False, **repairs.QUICK)
    assert "busy" in run.summary, run
    for pod in before:
        assert fleets.is_ready(cluster.get("pod", pod["metadata"]["name"]))


def test_a_sick_gpu_is_repaired(cluster, play, tmp_path):
    node = Node(FIRST)
    address = repairs.sicken(node, repairs.NEEDS_RESET, xid=48)
    play("repair", f"--limit={FIRST}", nvidia_repair_evidence_dir=str(tmp_path), **repairs.QUICK)
    assert node.gpu_resets() == [address]
    repairs.assert_sound(node)
    assert_in_service(cluster)
    assert_tenants_have_their_gpus(cluster, node)


def test_site_refuses_a_layout_beside_an_idle_claim_and_upgrade_makes_it(cluster, play):
    start_tenants(cluster, SECOND)
    divide = partial(play, nvidia_mig_layout=ALL_MIG)
    run = divide("site", f"--limit={SECOND}", check=False)
    assert run.code and f"ResourceClaim default/work-{SECOND}" in run.text, run
    assert instances(Node(SECOND)) == set()

    run = divide("upgrade", f"--limit={SECOND}")
    assert f"DaemonSet default/watch-{SECOND} stays Pending" in run.text, run
    assert_in_service(cluster)
    divide("site", f"--limit={SECOND}")
    offered = dra.wait_for_devices(cluster, SECOND, 4).values()
    assert {each["uuid"] for each in offered} == instances(Node(SECOND))
    cluster.apply(dra.template("part", dra.MIG_CLASS), clusters.pod("part", tolerant(dra.pod_spec(SECOND, "part"))))
    pod = cluster.wait_for_pod("part", phases=["Running"])
    assert {each for each in dra.seen_uuids(cluster, pod) if each.startswith("MIG")} == dra.allocated_uuids(
        cluster, pod
    )


def test_claims_get_their_gpus_after_an_upgrade_that_reboots_and_after_a_plain_reboot(cluster, play):
    node = Node(THIRD)
    start_tenants(cluster, THIRD)
    boot = repairs.boot_id(node)
    node.run("touch /run/reboot-required")
    play("upgrade", f"--limit={THIRD}", nvidia_driver_package_version=upgrades.NEW, gpu_allow_reboot=True)
    assert (upgrades.loaded(node), repairs.boot_id(node) == boot) == (upgrades.NEW, False)
    assert_in_service(cluster)
    assert_tenants_have_their_gpus(cluster, node)

    node.reboot()
    cluster.wait_for_node(node)
    assert_tenants_have_their_gpus(cluster, node)
    assert repairs.errors(node) == []
