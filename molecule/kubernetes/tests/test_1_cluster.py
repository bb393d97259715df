"""What `site` has left in the cluster, and what the role does to things that are not its own."""

import pytest
import yaml
from harness import clusters

TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


def test_classes_labels_and_taints_are_there(cluster, nodes):
    assert {item["metadata"]["name"]: item["handler"] for item in cluster.get("runtimeclasses")} == {
        "nvidia": "nvidia",
        "nvidia-cdi": "nvidia-cdi",
    }
    for name in nodes:
        node = cluster.get("node", name)
        expected = {"present": "true", "product": "Tesla-T4", "count": "2", "family": "turing", "compute.minor": "5"}
        assert {key: node["metadata"]["labels"][f"nvidia.com/gpu.{key}"] for key in expected} == expected
        assert node["spec"]["taints"] == [TAINT]


def test_the_default_strategy_is_the_best(cluster):
    values = cluster.helm("get", "values", "nvidia-device-plugin", "--namespace=nvidia-device-plugin", "-o=yaml")
    assert yaml.safe_load(values.stdout)["deviceListStrategy"] == "cdi-cri"


def test_a_check_shows_the_changes_and_makes_none(cluster, role):
    before = clusters.fingerprint(cluster)
    run = role("--check", "--diff", nvidia_kubernetes_labels={"team": "ml"}, nvidia_kubernetes_sharing="time-slicing")
    assert run.changed == 1
    assert "+label team=ml" in run.text
    assert "upgrade the release nvidia-device-plugin" in run.text
    assert clusters.fingerprint(cluster) == before


@pytest.mark.extended
def test_only_our_own_marks_are_taken_back(cluster, role):
    cluster.kubectl("label", "node", "kube17", "rack=7")
    cluster.kubectl("taint", "node", "kube17", "theirs:PreferNoSchedule")
    role(nvidia_kubernetes_labels={"team": "ml", "rack": 7}, nvidia_kubernetes_taints=[])
    assert cluster.get("node", "kube17")["metadata"]["labels"]["team"] == "ml"
    assert cluster.get("node", "kube17")["spec"]["taints"] == [{"key": "theirs", "effect": "PreferNoSchedule"}]
    assert role(nvidia_kubernetes_taints=None).changed == 0
    role(nvidia_kubernetes_labels={})
    labels = cluster.get("node", "kube17")["metadata"]["labels"]
    assert (labels.get("team"), labels["rack"]) == (None, "7")
    cluster.kubectl("taint", "node", "kube17", "theirs-")


def test_a_run_on_one_host_leaves_the_release_alone(role):
    assert role("--limit=kube21").changed == 0


def test_the_api_server_takes_the_written_manifests(cluster, role, tmp_path):
    settings = {"gpu_kube_host": "", "gpu_kubeconfig": "", "nvidia_kubernetes_install": False}
    role(nvidia_kubernetes_output_dir=str(tmp_path), **settings)
    manifests = sorted(tmp_path.glob("manifests/*"))
    assert [path.stem for path in manifests] == ["node-kube17", "node-worker-b.example", "runtimeclasses"]
    text = "---\n".join(path.read_text() for path in manifests)
    cluster.kubectl("apply", "--server-side", "--dry-run=server", "--filename=-", input=text)
    values = (tmp_path / "nvidia-device-plugin.values.yaml").read_text()
    rendered = cluster.helm("template", "x", cluster.chart("nvidia-device-plugin"), "-n=x", "--values=-", input=values)
    (plugin,) = (item for item in yaml.safe_load_all(rendered.stdout) if item and item["kind"] == "DaemonSet")
    assert plugin["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia-cdi"


@pytest.fixture
def refusal(cluster, role):
    """Requires that a run with work to do fails for this cause, and leaves the cluster as it was."""

    def run(cause, **settings):
        before = clusters.fingerprint(cluster)
        failed = role(check=False, **{"nvidia_kubernetes_labels": {"team": "ml"}, **settings})
        assert failed.code
        assert cause in failed.text
        assert clusters.fingerprint(cluster) == before

    return run


def test_an_unreachable_cluster_stops_site_before_any_change(cluster, site):
    config = yaml.safe_load(cluster.node.read(cluster.kubeconfig))
    config["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
    cluster.node.write("/tmp/unreachable.conf", yaml.safe_dump(config))
    run = site(check=False, gpu_kubeconfig="/tmp/unreachable.conf", gpu_device_list_strategy="volume-mounts")
    assert run.code
    assert "The cluster cannot be reached" in run.text
    assert run.changed == 0


def test_missing_rights(cluster, refusal, verify):
    refusal("lacks a right", gpu_kubeconfig=cluster.kubeconfig_for("nobody"))
    cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    refusal('cannot patch resource \\"nodes\\"', gpu_kubeconfig=cluster.kubeconfig_for("reader"))
    assert "needs to create pods in default" in verify(kubeconfig=cluster.kubeconfig_for("reader"))["msg"]


def test_a_class_with_another_handler(cluster, refusal):
    def replace(handler):
        cluster.kubectl("delete", "runtimeclass", "nvidia")
        cluster.apply(
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": handler}
        )

    replace("kata")
    try:
        refusal("The RuntimeClass nvidia exists with the handler kata")
    finally:
        replace("nvidia")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("two would hand out the same GPUs", {"nvidia_kubernetes_release": "second"}),
        ("would evict the pods", {"nvidia_kubernetes_taints": ["nvidia.com/gpu:NoExecute"]}),
        ("ignores requests by mounts", {"gpu_device_list_strategy": "volume-mounts"}),
    ],
)
def test_what_would_harm_or_not_work_is_refused(refusal, cause, settings):
    refusal(cause, **settings)
