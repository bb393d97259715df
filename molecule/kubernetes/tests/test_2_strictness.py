"""A pod reaches only the GPUs that it was allocated."""

import json

import pytest
from harness import clusters, plays

CONFIGS = "/etc/nvidia-container-runtime/config.toml /etc/gpu-node/nvidia-cdi/nvidia-container-runtime/config.toml"
PLUGIN = ("daemonset", "nvidia-device-plugin", "--namespace=nvidia-device-plugin")
BOTH_WAYS = ("nvidia_kubernetes_install=true", "gpu_strict_allocation=false")


def loosen(cluster, node):
    """Leave the node and the plugin as release 0.3.0 did."""
    name, namespace = PLUGIN[1:]
    values = json.loads(cluster.helm("get", "values", name, namespace, "--output=json").stdout)
    del values["securityContext"], values["managedSettings"]
    node.run(f"sed -i /envvar-when-unprivileged/d {CONFIGS}; rm /etc/gpu-node/requests.json")
    cluster.helm("upgrade", name, cluster.chart(name), namespace, "--values=-", input=json.dumps(values))


def test_pods_that_cheat_get_no_gpu(cluster, nodes):
    assert clusters.taken_by_cheating(cluster, dict.fromkeys(nodes, ("nvidia", "nvidia-cdi"))) == set()


@pytest.mark.extended
def test_a_cluster_that_is_not_strict_fails_verification_and_is_made_strict_plugin_first(cluster, nodes, site, verify):
    node = nodes["kube17"]
    cluster.apply(clusters.deployment("job", clusters.pod_spec("kube17")))
    clusters.running_pod(cluster, "job")
    loosen(cluster, node)
    assert clusters.taken_by_cheating(cluster, {"kube17": ["nvidia-cdi"]}) == {0, 1}
    assert "and no GPU request got /dev/nvidia0" in verify(selector="kubernetes.io/hostname=kube17")["msg"]
    job, before = clusters.running_pod(cluster, "job"), clusters.fingerprint(cluster)

    for refused in (site(check=False, nvidia_kubernetes_install=False), plays.play(node, check=False)):
        assert refused.code and refused.changed == 0, refused
        assert all(text in refused.text for text in ("lacks CAP_SYS_ADMIN", *BOTH_WAYS)), refused
    assert clusters.fingerprint(cluster) == before

    assert "Nodes: 2 proved" in site().text
    after = clusters.running_pod(cluster, "job")
    assert (after["metadata"]["uid"], after["status"]) == (job["metadata"]["uid"], job["status"])
    clusters.assert_has_just_its_gpu(cluster, node, after)
    assert clusters.taken_by_cheating(cluster, {"kube17": ["nvidia", "nvidia-cdi"]}) == set()


def test_the_doctor_names_a_plugin_that_came_later_and_keeps_ending(cluster, nodes, site):
    context = "/spec/template/spec/containers/0/securityContext"
    cluster.kubectl("patch", *PLUGIN, "--type=json", f'--patch=[{{"op": "remove", "path": "{context}"}}]')

    def findings():
        return [node.run("gpu-node doctor", check=False).stdout for node in nodes.values()]

    try:
        found = cluster.wait(lambda: [text for text in findings() if "plugin-strategy-mismatch" in text], "a finding")
    finally:
        value = '{"capabilities": {"add": ["SYS_ADMIN"]}}'
        patch = f'--patch=[{{"op": "add", "path": "{context}", "value": {value}}}]'
        cluster.kubectl("patch", *PLUGIN, "--type=json", patch)
        cluster.kubectl("rollout", "status", *PLUGIN)
    assert "lacks CAP_SYS_ADMIN" in found[0]


@pytest.mark.extended
def test_pods_that_got_their_gpu_by_the_variable_hold_strict_allocation_back(cluster, nodes, site):
    site(gpu_device_list_strategy="envvar", gpu_strict_allocation=False)
    assert site().changed == 0
    cluster.apply(clusters.deployment("job", clusters.pod_spec("kube17", "nvidia-cdi")))
    clusters.running_pod(cluster, "job")
    assert "uses envvar" in plays.play(nodes["kube17"], check=False, gpu_strict_allocation=True).text
    assert "1 pod(s)" in site(check=False, gpu_strict_allocation=True).text
    clusters.clear(cluster)
    cluster.wait(lambda: not cluster.get("pods"), "the pods to go")
    run = site(gpu_strict_allocation=True)
    assert "Nodes: 2 proved" in run.text and "The strategy is cdi-cri" in run.text
