"""`uninstall` on a cluster. It comes last, since it leaves the nodes bare."""

from functools import partial

import pytest
from harness import clusters

pytestmark = pytest.mark.extended

OURS = "--selector=app.kubernetes.io/managed-by=gpunode.provision"


def marks(cluster, name):
    (node,) = (each for each in cluster.get("nodes") if each["metadata"]["name"] == name)
    keys = [*node["metadata"]["labels"], *node["metadata"]["annotations"]]
    keys += [taint["key"] for taint in node["spec"].get("taints", [])]
    return {key for key in keys if key.startswith(("nvidia.com/", "gpunode.provision/"))}


def test_nodes_leave_once_drained_and_the_last_takes_the_plugin_along(cluster, site, nodes):
    site()
    uninstall = partial(site, playbook="gpunode.provision.uninstall")
    cluster.kubectl("label", "node", "kube17", "nvidia.com/theirs=yes")
    cluster.apply(clusters.deployment("job", clusters.pod_spec("kube17", "nvidia-cdi")))
    clusters.running_pod(cluster, "job")
    assert "these pods have GPUs: job-" in uninstall(check=False).text
    clusters.clear(cluster)
    cluster.wait(lambda: not cluster.get("pods"), "the pods to go")

    uninstall(gpu_hosts="kube17")
    assert marks(cluster, "kube17") == {"nvidia.com/theirs"}
    nodes["kube17"].run("test ! -e /etc/gpu-node && ! command -v nvidia-smi && systemctl is-active containerd kubelet")
    cluster.apply(clusters.deployment("job", clusters.pod_spec("worker-b.example", "nvidia-cdi")))
    clusters.assert_has_just_its_gpu(cluster, nodes["worker-b.example"], clusters.running_pod(cluster, "job"))
    clusters.clear(cluster)
    cluster.wait(lambda: not cluster.get("pods"), "the pods to go")

    classes, ours = len(cluster.get("runtimeclasses")), cluster.get("runtimeclasses", OURS)
    uninstall()
    assert not marks(cluster, "worker-b.example")
    assert ours and not cluster.get("runtimeclasses", OURS)
    assert len(cluster.get("runtimeclasses")) == classes - len(ours)
    assert not cluster.get("daemonsets", "--all-namespaces")
    assert uninstall().changed == 0
