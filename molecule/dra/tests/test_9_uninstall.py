"""`uninstall` of nodes that have moved to DRA, and then `site` straight to DRA. It comes last."""

from functools import partial

import pytest
from harness import clusters, dra

pytestmark = pytest.mark.extended

LABEL = "gpunode.provision/allocator"


def assert_left(cluster, name):
    assert LABEL not in cluster.get("node", name)["metadata"]["labels"]
    assert (dra.plugin_pods(cluster, name), dra.devices(cluster, name)) == ([], {})


def test_nodes_leave_once_drained_and_the_last_takes_both_releases_along(cluster, site):
    uninstall = partial(site, playbook="gpunode.provision.uninstall")
    dra.wait_for_plugin(cluster, "dra1")
    dra.start_pod(cluster, "job", "dra1")
    refused = uninstall(check=False)
    assert refused.code and "gpu_allow_disruption" in refused.text, refused
    clusters.clear(cluster)
    cluster.wait(lambda: not cluster.get("pods"), "the pods to go")

    uninstall(gpu_hosts="dra1")
    assert_left(cluster, "dra1")
    assert len(dra.devices(cluster, "second.example")) == 2
    uninstall()
    assert_left(cluster, "second.example")
    assert not cluster.get("daemonsets,deviceclasses,runtimeclasses", "--all-namespaces")
    assert not cluster.get("secrets", "--all-namespaces", "--selector=owner=helm")


def test_bare_nodes_go_straight_to_dra_and_are_strict(cluster, nodes, site):
    cluster.wait(lambda: not cluster.get("namespace", dra.CHART), "the namespace to go")
    run = site(
        nvidia_kubernetes_plugin="dra", nvidia_kubernetes_chart=cluster.chart(dra.CHART), nvidia_verify_cluster=True
    )
    assert "pods get GPUs by claims on 2 of 2 nodes" in run.summary, run
    assert [each["metadata"]["namespace"] for each in cluster.get("daemonsets", "--all-namespaces")] == [dra.CHART]
    assert not clusters.taken_by_cheating(cluster, {name: ["nvidia", "nvidia-cdi"] for name in nodes})
    dra.assert_has_just_its_gpu(cluster, nodes["dra1"], dra.start_pod(cluster, "job", "dra1"))
    assert site(nvidia_kubernetes_chart=None).changed == 0
    clusters.clear(cluster)
