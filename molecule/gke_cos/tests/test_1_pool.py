"""The pool after the play, after a reboot and after a replacement, with no further play."""

import pytest
from harness import checks, clusters, pools
from lab import cos


def test_the_nodes_are_shaped_like_cos(pool):
    for node in pool.nodes:
        assert node.run("touch /usr/local/bin/x", check=False).returncode
        for folder in ("/home", "/var", "/tmp"):
            assert node.run(f"cp /bin/true {folder}/x && {folder}/x", check=False).returncode == 126


def test_a_pod_gets_its_share_and_gkes_settings_are_intact(pool):
    for node in pool.nodes:
        pool.assert_pod_gets_a_share(node)
        pools.assert_gke_settings_are_intact(node)
        spec = checks.spec_of(node)["containerEdits"]
        assert {hook["path"] for hook in spec["hooks"]} == {f"{cos.HOME}/gpu-node/nvidia-cdi-hook"}
        assert any(mount["hostPath"].startswith(f"{cos.HOME}/nvidia/lib64/libcuda") for mount in spec["mounts"])


def test_a_pod_that_asks_for_no_gpu_gets_none(cluster, pool):
    assert clusters.taken_by_cheating(cluster, {node.name: ["nvidia-cdi"] for node in pool.nodes}) == set()


def test_the_pod_outlived_its_restart_of_containerd_and_a_new_one_restarts_nothing(pool):
    for node in pool.nodes:
        assert "restart containerd.service" in pool.log(node)
        assert pool.agent(node)["status"]["containerStatuses"][0]["restartCount"] == 0
        pid = pools.containerd_pid(node)
        pool.restart_agent(node)
        pool.await_log(node, "Ready: ")
        assert len(pool.log(node).splitlines()) == 1
        assert pools.containerd_pid(node) == pid


def test_a_wrong_pool_is_refused_with_the_command_for_a_right_one(cluster, pool):
    cluster.kubectl("label", "node", "cos17", "gke-no-default-nvidia-gpu-device-plugin-")
    try:
        before = clusters.fingerprint(cluster)
        run = pool.play(check=False, gke_cos_driver_version="latest", gke_cos_release="second")
        assert clusters.fingerprint(cluster).keys() == before.keys()
    finally:
        cluster.kubectl("label", "node", "cos17", "gke-no-default-nvidia-gpu-device-plugin=true")
    assert run.code
    assert "cos17: the pool lacks the labels gke-no-default-nvidia-gpu-device-plugin=true" in run.text
    assert "two would hand out the same GPUs" in run.text
    assert "gcloud container node-pools create gpu-pool-new --cluster=CLUSTER --location=LOCATION" in run.text


def test_a_reboot_forgets_the_set_up_and_the_daemon_set_makes_it_again(cluster, pool):
    for node in pool.nodes:
        pool.assert_pod_gets_a_share(node)
        node.write("/etc/witness", "")
    for node in pool.nodes:
        node.reboot()
        assert node.run("test -e /etc/witness", check=False).returncode
    for node in pool.nodes:
        cluster.wait_for_node(node)
        pool.assert_pod_gets_a_share(node)
        pools.assert_gke_settings_are_intact(node)


@pytest.mark.extended
@pytest.mark.parametrize("name", pools.SYSTEMS)
def test_a_new_node_waits_for_its_driver_with_containerd_untouched(pool, name):
    node = pool.replace(next(node for node in pool.nodes if node.name == name), insmod_fails=True)
    pid = pools.containerd_pid(node)
    pool.await_log(node, "Waiting for the driver: The NVIDIA kernel module is not loaded")
    if name == "cos17":
        run = pool.play(check=False, gke_cos_timeout=3)
        assert run.code
        assert "cos17: Waiting for the driver" in run.text
    assert not pool.is_ready(node)
    assert (node.read(pools.CONFIG).decode(), pools.containerd_pid(node)) == (cos.CONTAINERD_CONFIG, pid)
    node.configure(insmod_fails=None)
    pool.assert_pod_gets_a_share(node)
    pools.assert_gke_settings_are_intact(node)
