"""Verification with pods."""

import pytest
from harness import clusters


def statuses(result):
    return {node["name"]: node["status"] for node in result["nodes"]}


def test_a_full_node_is_unproved_and_nobody_is_evicted(cluster, verify):
    lowest = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": -5}
    spec = {**clusters.pod_spec("kube17", limits={"nvidia.com/gpu": 2}), "priorityClassName": "low"}
    cluster.apply(lowest, clusters.pod("job", spec))
    job = cluster.wait_for_pod("job", phases=["Running"])
    result = verify()
    assert not result["failed"]
    assert statuses(result) == {"kube17": "unproved", "worker-b.example": "proved"}
    assert cluster.get("pod", "job")["metadata"] == job["metadata"]
    assert not [item for item in cluster.get("priorityclasses") if item["metadata"]["name"].startswith("gpu-verify")]
    cluster.wait(lambda: len(cluster.get("pods")) == 1, "the test pods to go")


@pytest.mark.extended
def test_the_verify_playbook_reaches_nodes_outside_the_inventory_unless_it_is_limited(cluster, nodes):
    for options, count in (((), 2), (("--limit=kube17",), 1)):
        run = clusters.play(cluster, nodes["kube17"], *options, playbook="gpunode.provision.verify")
        assert f"Nodes: {count} proved, 0 busy, 0 failed" in run.text


def test_no_node_is_a_failure(verify):
    result = verify(selector="pool=nowhere")
    assert result["failed"]
    assert "No node matches pool=nowhere" in result["msg"]


def test_a_pod_that_cannot_start_is_a_failure(verify):
    result = verify(image="Not/An/Image", selector="kubernetes.io/hostname=kube17")
    assert result["failed"]
    assert "InvalidImageName" in result["msg"]


@pytest.mark.extended
def test_a_node_without_a_plugin_pod_fails_and_the_other_is_still_proved(cluster, verify, role):
    cluster.kubectl("label", "node", "kube17", "nvidia.com/gpu.present-")
    try:
        allocatable = "--output=jsonpath={.status.allocatable.nvidia\\.com/gpu}"
        cluster.wait(lambda: cluster.kubectl("get", "node", "kube17", allocatable).stdout == "0", "the plugin to go")
        result = verify(timeout=10)
    finally:
        role()
    assert result["failed"]
    assert statuses(result) == {"kube17": "failed", "worker-b.example": "proved"}
    assert "no device plugin has a pod on it" in result["msg"]


@pytest.mark.extended
def test_shared_gpus_are_offered_under_their_new_name(cluster, role, verify):
    try:
        run = role(
            nvidia_kubernetes_sharing="time-slicing", nvidia_kubernetes_replicas=3, nvidia_kubernetes_rename_shared=True
        )
        assert "share a GPU's memory without limits" in run.text
        result = verify()
        assert role().changed == 0
    finally:
        role(nvidia_kubernetes_sharing="none", nvidia_kubernetes_rename_shared=False)
    assert not result["failed"], result["msg"]
    assert [node["allocatable"] for node in result["nodes"]] == [{"nvidia.com/gpu.shared": 6}] * 2
    assert [node["allocatable"] for node in verify()["nodes"]] == [{"nvidia.com/gpu": 2}] * 2


@pytest.mark.extended
def test_the_doctor_compares_the_nodes_with_the_cluster(cluster, nodes, site):
    def doctor():
        return clusters.play(cluster, list(nodes.values()), playbook="gpunode.provision.doctor", check=False)

    healthy = doctor()
    assert healthy.code == 0 and healthy.text.count("checks found no error") == 2, healthy
    stray = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gpu"}, "handler": "nvidia"}
    nodes["kube17"].run("cp -a /etc/containerd /srv/kept")
    nodes["kube17"].run("sed -i -E 's/runtimes.nvidia([].])/runtimes.other\\1/' /etc/containerd/config.toml")
    try:
        cluster.apply(stray)
        nodes["kube17"].run("systemctl restart containerd")
        broken = doctor()
        site()
        mended = doctor()
    finally:
        cluster.kubectl("delete", "runtimeclass", "gpu")
        nodes["kube17"].run("cp -a /srv/kept/. /etc/containerd; rm -r /srv/kept; systemctl restart containerd")
    assert broken.code == 2 and "ERROR handler-absent" in broken.text, broken
    assert "Follows: runtimeclass-handler-missing: Pods of the RuntimeClass gpu" in broken.text
    assert mended.code == 0 and "runtimeclass-" not in mended.text, mended
