"""`site` on nodes that have moved to DRA."""

from functools import partial

import pytest
from harness import clusters, dra


@pytest.fixture(scope="module")
def on_dra(cluster, site):
    return partial(site, nvidia_kubernetes_plugin="dra", nvidia_kubernetes_chart=cluster.chart(dra.CHART))


@pytest.fixture(autouse=True)
def cluster_is_unchanged(cluster):
    before = clusters.fingerprint(cluster)
    yield
    assert clusters.fingerprint(cluster) == before


def test_an_inventory_that_was_written_for_the_device_plugin_keeps_dra(site):
    run = site()
    assert run.changed == 0, run
    assert "pods get GPUs by claims on 2 of 2 nodes" in run.summary


@pytest.mark.extended
def test_the_variables_of_the_move_change_nothing(on_dra):
    run = on_dra()
    assert run.changed == 0 and "WARNING" not in run.output, run


@pytest.mark.extended
def test_site_does_not_move_the_nodes_back(site):
    run = site(check=False, nvidia_kubernetes_plugin="nvidia")
    assert run.code and "Run the playbook upgrade with nvidia_kubernetes_plugin=nvidia" in run.text, run


@pytest.mark.extended
def test_sharing_is_refused(on_dra):
    run = on_dra(check=False, nvidia_kubernetes_sharing="time-slicing")
    assert run.code and "cannot honour nvidia_kubernetes_sharing=time-slicing" in run.text, run


@pytest.mark.extended
def test_compute_domains_are_refused_beside_the_hosts_imex(nodes, on_dra):
    node = nodes["dra1"]
    node.run("systemd-run --unit=nvidia-imex.service sleep 300")
    try:
        run = on_dra(check=False, nvidia_kubernetes_values={"resources": {"computeDomains": {"enabled": True}}})
    finally:
        node.run("systemctl stop nvidia-imex.service")
    assert run.code and "cannot work on dra1: compute domains run their own IMEX daemon" in run.text, run


@pytest.mark.extended
def test_a_claim_on_debian_has_the_libraries_from_outside_libcudas_folder(cluster):
    dra.start_pod(cluster, "libraries", "dra1")
    try:
        mounts = cluster.kubectl("exec", "libraries", "--", "cat", "/proc/self/mountinfo").stdout
    finally:
        cluster.kubectl("delete", "pod", "libraries", "--grace-period=1")
    assert "/nvidia/current/libcuda.so." in mounts
    assert "/libnvidia-gpucomp.so." in mounts
