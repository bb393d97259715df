"""Verification and the doctor, on nodes that the DRA driver serves."""

from functools import partial

import pytest
from harness import clusters, dra, plays

MADE = "pods,resourceclaims,resourceclaimtemplates,priorityclasses"


@pytest.fixture
def verify(cluster):
    return partial(plays.module, cluster.node, "gpu_cluster_verify", become=False, timeout=60)


@pytest.fixture
def first(cluster, nodes):
    """The first node's name and the node, which is sound and idle again afterwards."""
    (name, node), *_others = nodes.items()
    clusters.clear(cluster)
    yield name, node
    node.configure(dra_fault=None)
    clusters.clear(cluster)


def of_node(result, name):
    return next(each for each in result["nodes"] if each["name"] == name)


def left_behind(cluster):
    return cluster.get(MADE, "--selector=gpunode.provision/verify")


def test_a_claim_gives_just_its_device_on_every_node_even_a_cordoned_one(cluster, nodes, verify):
    name = next(iter(nodes))
    described = [{"host": name, "info": plays.module(nodes[name], "kubernetes_node_info")["node"]}]
    cluster.kubectl("cordon", name)
    try:
        result = verify(nodes=described)
    finally:
        cluster.kubectl("uncordon", name)
    assert not result["failed"], result["output"]
    assert {each["name"]: (each["allocator"], each["status"]) for each in result["nodes"]} == dict.fromkeys(
        nodes, ("dra", "proved")
    )
    for each in result["nodes"]:
        offered = {device["uuid"] for device in dra.devices(cluster, each["name"]).values()}
        assert each["checks"] and {check["device"] for check in each["checks"]} <= offered
        assert {cheat["runtime_class"] for cheat in each["cheats"]} == {None, "nvidia", "nvidia-cdi"}
    assert not left_behind(cluster)


@pytest.mark.extended
@pytest.mark.parametrize("fault", ["wrong-gpu", "every-gpu"])
def test_a_claim_that_gets_another_gpu_fails_its_node_alone(cluster, first, verify, fault):
    name, node = first
    node.configure(dra_fault=fault)
    result = verify(strict_allocation=False)
    assert [each["name"] for each in result["nodes"] if each["status"] != "proved"] == [name]
    assert result["failed"]
    assert all(gpu["uuid"] in of_node(result, name)["reason"] for gpu in node.gpus)


@pytest.mark.extended
def test_a_claim_that_is_never_prepared_fails_with_kubelets_reason_and_leaves_nothing(cluster, first, verify):
    name, node = first
    node.configure(dra_fault="no-prepare")
    found = of_node(verify(strict_allocation=False, timeout=8), name)
    assert found["status"] == "failed"
    assert "prepare" in found["reason"].lower()
    assert not left_behind(cluster)


@pytest.mark.extended
def test_a_free_gpu_is_claimed_and_a_full_node_is_unproved_with_nobody_evicted(cluster, first, verify):
    name, _node = first
    tenant = dra.start_pod(cluster, "one", name)
    found = of_node(verify(strict_allocation=False), name)
    assert found["status"] == "proved"
    assert found["checks"][0]["device"] not in dra.allocated_uuids(cluster, tenant)
    dra.start_pod(cluster, "two", name)
    result = verify(strict_allocation=False, require_pods=True)
    assert (result["failed"], of_node(result, name)["status"]) == (True, "unproved")
    assert [pod["status"]["phase"] for pod in cluster.get("pods", "--selector=test=yes")] == ["Running"] * 2


@pytest.mark.extended
def test_the_doctor_finds_nothing_on_sound_nodes_and_names_a_missing_class(cluster, nodes):
    doctor = partial(clusters.play, cluster, list(nodes.values()), playbook="gpunode.provision.doctor", check=False)
    sound = doctor()
    assert sound.code == 0 and sound.text.count("checks found no error") == len(nodes), sound
    assert "plugin-absent" not in sound.text and "dra-slices" not in sound.text
    kept = cluster.get("deviceclass", dra.GPU_CLASS)
    cluster.kubectl("delete", "deviceclass", dra.GPU_CLASS)
    try:
        broken = doctor()
    finally:
        cluster.kubectl("create", "--filename=-", input=kept)
    assert broken.code and "dra-class-missing" in broken.text, broken
