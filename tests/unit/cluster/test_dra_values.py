"""The values for the DRA driver's chart, and those that keep a device plugin off its nodes."""

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import placement
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import charts
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import kubelet

LABEL = "gpunode.provision/allocator"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def test_files_are_written_without_a_cluster(render):
    result = render(plugin="dra")
    text = result["files"]["dra-driver-nvidia-gpu.values.yaml"]
    assert "oci://registry.k8s.io/dra-driver-nvidia/charts/dra-driver-nvidia-gpu --version=0.5.0" in text
    values = yaml.safe_load(text)
    assert values["resources"] == {"gpus": {"enabled": True}, "computeDomains": {"enabled": False}}
    assert (values["nvidiaDriverRoot"], values["gpuResourcesEnabledOverride"]) == ("/", True)
    assert yaml.safe_load(result["files"]["manifests/node-gpu1.yaml"])["metadata"]["labels"][LABEL] == "dra"


@pytest.mark.parametrize(
    ("labels", "runs"),
    [
        ({LABEL: "dra"}, True),
        ({LABEL: "none", "nvidia.com/gpu.present": "true"}, False),
        ({"nvidia.com/gpu.present": "true"}, False),
        ({LABEL: "dra", "nvidia.com/gpu.workload.config": "vm-passthrough"}, False),
    ],
)
def test_the_label_places_the_driver(render, labels, runs):
    assert placement.admits(render(plugin="dra")["helm_values"]["kubeletPlugin"], "gpu1", labels) == runs


def test_the_values_follow_the_nodes(render, info):
    node = info(driver_root="/opt/nvidia", kubelet_root="/var/lib/k0s/kubelet")
    mirrors = {"registry.k8s.io": "mirror.example.com/k8s"}
    values = render(node, plugin="dra", taints=["team=ml:NoSchedule"], image_mirrors=mirrors)["helm_values"]
    assert values["nvidiaDriverRoot"] == "/opt/nvidia"
    assert values["image"] == {"repository": "mirror.example.com/k8s/dra-driver-nvidia/dra-driver-nvidia-gpu"}
    assert values["kubeletPlugin"]["kubeletPluginsDirectoryPath"] == "/var/lib/k0s/kubelet/plugins"
    assert values["kubeletPlugin"]["kubeletRegistrarDirectoryPath"] == "/var/lib/k0s/kubelet/plugins_registry"
    assert [each["key"] for each in values["kubeletPlugin"]["tolerations"]] == ["nvidia.com/gpu", "team"]


def test_nodes_with_different_driver_roots_are_refused(render, info):
    with pytest.raises(Refused, match="one driver root on all nodes, and it is / on gpu1 and /opt on gpu2"):
        render(info(), info("gpu2", driver_root="/opt"), plugin="dra")


@pytest.mark.parametrize(
    "values",
    [
        {"kubeletPlugin": {"nodeSelector": None}},
        {"kubeletPlugin": {"nodeSelector": {LABEL: "other"}}},
        {"kubeletPlugin": "on"},
        {"resources": {"gpus": {"enabled": False}}},
        {"nvidiaDriverRoot": "/run/nvidia/driver"},
        {"namespaceOverride": "other"},
    ],
)
def test_values_that_contradict_the_nodes_are_refused(render, values):
    with pytest.raises(Refused, match="Remove it from your values"):
        render(plugin="dra", helm_values=values)


@pytest.mark.parametrize(
    ("affinity", "labels"),
    [
        ({}, {"nvidia.com/gpu.present": "true"}),
        ({"podAntiAffinity": {}}, {"nvidia.com/gpu.present": "true"}),
        (None, {}),
        ({"nodeAffinity": None}, {}),
        (charts.node_affinity([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]), {}),
    ],
)
def test_any_affinity_of_the_plugin_keeps_its_nodes_but_those_of_dra(affinity, labels):
    values = charts.kept_off_dra({"affinity": affinity})
    assert placement.admits(values, "a", labels)
    assert not any(placement.admits(values, "a", {**labels, LABEL: value}) for value in ("dra", "none"))
    assert charts.kept_off_dra(values) == values


@pytest.mark.parametrize("affinity", ["gpu", {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": ["gpu"]}}}])
def test_an_affinity_that_is_none_is_refused(affinity):
    with pytest.raises(Refused, match="no list of nodeSelectorTerms"):
        charts.kept_off_dra({"affinity": affinity})


@pytest.mark.parametrize(
    ("argv", "root"),
    [
        (["kubelet", "--config=/etc/kubelet.yaml"], "/var/lib/kubelet"),
        (["kubelet", "--root-dir", "/data/kubelet/"], "/data/kubelet"),
        (["k3s", "agent", "--kubelet-arg=v=2", "--kubelet-arg", "root-dir=/data/k"], "/data/k"),
    ],
)
def test_kubelets_root_is_read_from_its_command_line(argv, root):
    assert kubelet.root([argv]) == root
