"""The lab's stand-in for NVIDIA's DRA driver, installed with plain Helm. The collection only provisions the node."""

import pytest
from harness import clusters, dra
from lab.kube import Cluster

pytestmark = pytest.mark.extended

NODE = "dra-worker"


@pytest.fixture(scope="module")
def lab():
    """One GPU is whole, and the other has three MIG devices."""
    with Cluster.create("dra-control") as cluster:
        cluster.node.keep_channel()
        node = cluster.create_node(NODE, "debian13", "mig")
        cluster.join(node, labels={"nvidia.com/gpu.present": "true"})
        clusters.play(cluster, [node], nvidia_verify_cluster=False)
        dra.install_by_hand(cluster, resources={})
        cluster.wait(lambda: "Check failed" in init_log(cluster), "the init container to miss Debian's NVML")
        assert not dra.devices(cluster, NODE)
        dra.link_nvml_by_hand(node)
        dra.wait_for_devices(cluster, NODE, 4)
        yield cluster, node


@pytest.fixture
def cluster(lab):
    cluster, node = lab
    yield cluster
    node.configure(dra_fault=None)
    clusters.clear(cluster)
    cluster.wait(lambda: not dra.claim_specs(node) and not cluster.get("resourceclaims"), "the claims to be released")


@pytest.fixture
def node(lab):
    return lab[1]


def init_log(cluster):
    options = ("--namespace=nvidia-dra", dra.PLUGIN_PODS, "--container=init-container")
    return cluster.kubectl("logs", *options, check=False).stdout


def test_the_slice_has_the_whole_gpu_and_the_mig_devices(cluster, node):
    devices = dra.devices(cluster, NODE)
    divided, whole = node.gpus
    assert devices.pop(f"gpu-{whole['minor']}")["uuid"] == whole["uuid"]
    assert {each["uuid"] for each in devices.values()} == {each["uuid"] for each in divided["mig_devices"]}
    assert {name.rpartition("-")[0] for name in devices} == {
        f"gpu-{divided['minor']}-mig-{profile}" for profile in ("3g20gb-9", "2g10gb-14", "1g5gb-19")
    }


def test_a_claim_gives_one_gpu_and_outlasts_a_restart_of_the_driver(cluster, node):
    pod = dra.start_pod(cluster, "whole")
    dra.assert_has_just_its_gpu(cluster, node, pod)
    dra.restart_plugin(cluster, NODE)
    dra.wait_for_plugin(cluster, NODE)
    mig = dra.start_pod(cluster, "part", device_class=dra.MIG_CLASS)
    assert dra.seen_uuids(cluster, mig) == {*dra.allocated_uuids(cluster, mig), node.gpus[0]["uuid"]}
    assert len(dra.claim_specs(node)) == 2
    dra.assert_has_just_its_gpu(cluster, node, pod)


def test_the_driver_keeps_nvml_open_only_with_a_feature_gate(cluster, node):
    def has_clients():
        return node.run("flock --nonblock /dev/.lab/clients true", check=False).returncode != 0

    dra.start_pod(cluster, "idle")
    assert not has_clients()
    dra.install_by_hand(cluster, featureGates={"NVMLDeviceHealthCheck": True})
    cluster.wait(has_clients, "the driver to open NVML")
    dra.wait_for_plugin(cluster, NODE)
    assert has_clients()


def test_claims_and_the_slice_return_after_a_reboot(cluster, node):
    cluster.apply(dra.template(), clusters.deployment("tenant", dra.pod_spec(NODE)))
    clusters.running_pod(cluster, "tenant")
    node.reboot()
    pod = clusters.running_pod(cluster, "tenant")
    dra.wait_for_devices(cluster, NODE, 4)
    dra.assert_has_just_its_gpu(cluster, node, pod)


@pytest.mark.parametrize(("fault", "positions"), [("every-gpu", (0, 1)), ("wrong-gpu", (0,))])
def test_a_fault_gives_a_claim_on_the_whole_gpu_other_ones(cluster, node, fault, positions):
    node.configure(dra_fault=fault)
    pod = dra.start_pod(cluster, fault)
    assert clusters.openable_minors(cluster, pod) == {node.gpus[position]["minor"] for position in positions}


def test_a_fault_keeps_a_claim_from_being_prepared(cluster, node):
    node.configure(dra_fault="no-prepare")
    cluster.apply(dra.template(), clusters.pod("waiting", dra.pod_spec(NODE)))
    cluster.wait(lambda: cluster.get("events", "--field-selector=reason=FailedPrepareDynamicResources"), "the event")
    assert not dra.claim_specs(node)


def test_a_driver_that_cannot_start_loses_its_slice_until_the_fault_is_cleared(cluster, node):
    node.configure(dra_fault="no-start")
    dra.restart_plugin(cluster, NODE)
    dra.wait_for_devices(cluster, NODE, 0)
    node.configure(dra_fault=None)
    dra.wait_for_devices(cluster, NODE, 4)
