"""Changes that fail, changes that roll, and taking it all away."""

import threading
from contextlib import contextmanager

import pytest
from harness import clusters, plays, pools
from lab import cos

pytestmark = pytest.mark.extended

DROP_IN = "/etc/systemd/system/containerd.service.d/fault.conf"


@contextmanager
def containerd_that_reacts_to_our_handler(pool, node, reaction):
    script = f"if grep -rqs nvidia-cdi /etc/containerd; then {reaction}; fi"
    pools.reset_containerd(node)
    node.write(DROP_IN, f"[Service]\nExecStartPre=/bin/sh -c '{script}'\n")
    node.run("systemctl daemon-reload")
    pool.restart_agent(node)
    try:
        yield
    finally:
        node.run(f"rm {DROP_IN}; systemctl daemon-reload")
        pool.restart_agent(node)
    pool.await_log(node, "Ready: ")


def is_as_gke_made_it(node):
    state = "systemctl is-active containerd && ! grep -rqs nvidia-cdi /etc/containerd"
    return node.run(state, check=False).returncode == 0 and node.read(pools.CONFIG).decode() == cos.CONTAINERD_CONFIG


@pytest.mark.parametrize("which", [0, 1], ids=pools.SYSTEMS)
def test_a_config_that_fails_is_rolled_back_by_the_pod(pool, which):
    node = pool.nodes[which]
    with containerd_that_reacts_to_our_handler(pool, node, "exit 1"):
        pool.await_log(node, "The previous config is back in place, and containerd is running")
        assert is_as_gke_made_it(node)
        assert not pool.is_ready(node)
        assert pool.agent(node)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_node_rolls_back_if_the_pod_dies_while_containerd_is_down(cluster, pool):
    node = pool.nodes[1]
    once = "test -e /run/stalled || { touch /run/stalled; sleep 600; }; exit 1"
    with containerd_that_reacts_to_our_handler(pool, node, once):
        cluster.wait(lambda: node.run("test -e /run/stalled", check=False).returncode == 0, "the restart")
        node.run("kill -9 $(grep -l 'gpu-node.py[z]' /proc/[0-9]*/cmdline | cut -d/ -f3)")
        cluster.wait(lambda: is_as_gke_made_it(node), "the rollback", timeout=60)


def test_a_changed_setting_reaches_one_node_at_a_time(cluster, pool):
    cluster.wait(lambda: all(map(pool.is_ready, pool.nodes)), "both agents")
    ready, done = set(), threading.Event()

    def watch():
        while not done.wait(0.5):
            ready.add(cluster.get("daemonset", "gpu-node-gpu-pool", "--namespace=gpu-node")["status"]["numberReady"])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        run = pool.play(gpu_strict_allocation=False)
    finally:
        done.set()
        watcher.join()
    assert ready == {1, 2}
    assert "Nodes: 2 proved" in run.text
    assert all("--no-strict" in pool.agent(node)["spec"]["containers"][0]["command"] for node in pool.nodes)


def test_a_pool_with_envvar_becomes_strict_after_its_plugin_has_changed(cluster, pool):
    pool.play(gpu_strict_allocation=False, gpu_device_list_strategy="envvar")
    refused = pool.play(check=False, gpu_strict_allocation=True, gke_cos_install=False)
    assert refused.code and "gke_cos_install=true" in refused.text, refused
    run = pool.play(gpu_strict_allocation=True)
    assert "Nodes: 2 proved" in run.text and "The strategy is cdi-annotations" in run.text


def test_our_installer_gives_way_to_another_and_an_old_program_is_removed(cluster, pool):
    def names(kind):
        ours = cluster.get(kind, "--namespace=gpu-node", "--selector=gpunode.provision/pool")
        return [item["metadata"]["name"] for item in ours]

    ours = cluster.get("daemonset", "gpu-driver-installer-gpu-pool", "--namespace=gpu-node")["spec"]
    ours["selector"]["matchLabels"] = ours["template"]["metadata"]["labels"] = {"app": "theirs"}
    cluster.apply({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "theirs"}, "spec": ours})
    program = names("configmaps")
    cluster.kubectl("create", "configmap", "old", "--namespace=gpu-node")
    marks = ("gpunode.provision/pool=gpu-pool", "app.kubernetes.io/managed-by=gpunode.provision")
    cluster.kubectl("label", "configmap", "old", "--namespace=gpu-node", *marks)
    try:
        cluster.wait(lambda: cluster.get("pods", "--selector=app=theirs", "--field-selector=spec.nodeName!="), "a pod")
        pool.play(gke_cos_verify="never")
    finally:
        cluster.kubectl("delete", "daemonset", "theirs")
    assert (names("daemonsets"), names("configmaps")) == (["gpu-node-gpu-pool"], program)


def leftovers(cluster):
    items = cluster.get("daemonsets,deployments,configmaps,resourcequotas,runtimeclasses,namespaces,secrets", "-A")
    names = [(item["metadata"].get("namespace"), item["metadata"]["name"]) for item in items]
    return [name for name in names if "gpu-node" in name or "nvidia-cdi" in name]


def test_uninstall_spares_running_work_then_removes_everything(cluster, pool):
    pool.assert_pod_gets_a_share(pool.nodes[0])
    refused = pool.play(playbook="gpunode.provision.uninstall", check=False)
    assert refused.code
    assert "these pods have GPUs: cos17-" in refused.text
    assert pool.play(playbook="gpunode.provision.uninstall", gke_cos_pool="typo").changed == 0
    clusters.clear(cluster)
    cluster.wait(lambda: not cluster.get("pods"), "the pods to go")
    assert pool.play(playbook="gpunode.provision.uninstall").changed == 1
    cluster.wait(lambda: not leftovers(cluster), "the objects to go")
    assert pool.play(playbook="gpunode.provision.uninstall").changed == 0


def test_nvidias_plugin_works_too_and_a_namespace_in_use_is_kept(cluster, pool, tmp_path):
    nvidia = {"gke_cos_plugin": "nvidia", "gke_cos_chart": cluster.chart("nvidia-device-plugin")}
    assert pool.play("--check", **nvidia).changed == 1
    assert not leftovers(cluster)
    without_plugin = pool.play(gke_cos_install=False, gpu_allow_disruption=True, **nvidia).text
    assert "Nodes: 2 proved" in without_plugin and "only the handler is proved" in without_plugin
    assert not [item for item in cluster.get("configmaps", "-A") if item["metadata"]["name"].endswith("-consent")]
    run = pool.play(gke_cos_output_dir=str(tmp_path), **nvidia)
    assert "Nodes: 2 proved" in run.text
    assert "The strategy is cdi-cri" in run.text
    manifest = (tmp_path / "manifests/gpu-pool.yaml").read_text()
    cluster.kubectl("apply", "--server-side", "--dry-run=server", "--filename=-", input=manifest)
    cluster.kubectl("create", "configmap", "theirs", "--namespace=gpu-node")
    pool.play(playbook="gpunode.provision.uninstall")
    cluster.wait(lambda: not cluster.get("pods", "--namespace=gpu-node"), "the pods to go")
    assert cluster.get("configmap", "theirs", "--namespace=gpu-node")


def test_site_over_ssh_needs_consent_to_a_set_up_that_will_not_last_and_no_package_manager(pool):
    node = pool.nodes[0]
    pools.reset_containerd(node)
    node.run(f"rm -r {cos.HOME}/gpu-node /var/run/cdi/* /etc/nvidia-container-runtime")
    refused = plays.play(node, check=False)
    assert refused.code and "gpu_allow_transient" in refused.text
    assert node.run(f"test -e {cos.HOME}/gpu-node", check=False).returncode
    # kubelet still remembers the plugin that the last test has removed.
    run = plays.play(node, gpu_allow_transient=True, gpu_strict_allocation=True)
    assert f"GPUs: {len(node.gpus)} proved, 0 busy, 0 failed" in run.text
    assert "Only the DaemonSet of the gke_cos playbook persists" in run.text
    pools.assert_gke_settings_are_intact(node)
    assert plays.play(node, gpu_allow_transient=True).changed == 0
