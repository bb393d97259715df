"""RuntimeClasses and the device plugin's settings against a node."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.plugins import Plugin
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.diagnose import examination
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.diagnose.cluster import Cluster
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes.hosts import Host
from ansible_collections.gpunode.provision.plugins.module_utils._core import finding

CLASSES = {"nvidia": "nvidia", "nvidia-cdi": "nvidia-cdi", "crun": "crun"}
OPERATORS = "/usr/local/nvidia/toolkit/nvidia-container-runtime.cdi"
UNDER_OPERATOR = {
    "runtime": {"handlers": {"runc": "", "nvidia": OPERATORS, "nvidia-cdi": OPERATORS}},
    "kinds_without_gpus": {OPERATORS: "management.nvidia.com/gpu"},
}


def plugin(strategy="cdi-cri", runtime_class="nvidia", nodes=("gpu1",)):
    spec = {"containers": [{"env": [{"name": "DEVICE_LIST_STRATEGY", "value": strategy}]}]}
    spec.update({"runtimeClassName": runtime_class} if runtime_class else {})
    metadata = {"name": "plugin", "namespace": "gpu"}
    pod = {"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    return Plugin({"metadata": metadata, "spec": {"template": {"spec": spec}}}, dict.fromkeys(nodes, pod))


def examine(told, plugins, gpus=1):
    node = {"metadata": {"name": "gpu1"}, "status": {"allocatable": {"nvidia.com/gpu": str(gpus)}}}
    cluster = Cluster([node], CLASSES, plugins, {name: {} for name in CLASSES})
    return examination.of_host(Host.of({"host": "one", "info": told}), cluster)


@pytest.mark.parametrize(
    ("node", "plugins", "gpus", "expected"),
    [
        ({}, [plugin()], 1, []),
        (UNDER_OPERATOR, [plugin()], 1, []),
        (UNDER_OPERATOR, [plugin("envvar")], 1, ["cdi-kind-mismatch"]),
        ({"runtime": {"handlers": {"runc": ""}}}, [plugin()], 0, ["runtimeclass-handler-missing"]),
        ({}, [plugin(runtime_class="gpu", nodes=())], 0, ["runtimeclass-missing"]),
        ({}, [plugin(runtime_class=None)], 0, ["default-runtime-runc"]),
        ({"runtime": {"default_handler": "nvidia"}}, [plugin(runtime_class=None)], 0, ["plugin-offers-nothing"]),
        ({"version": "1.6.20"}, [plugin()], 1, ["plugin-strategy-mismatch"]),
        ({"version": "1.6.20"}, [plugin("cdi-cri,envvar")], 1, []),
        ({}, [plugin("volume-mounts")], 1, ["plugin-strategy-mismatch"]),
        ({}, [plugin(), plugin()], 1, ["plugin-twice"]),
        ({}, [], 0, ["plugin-absent"]),
    ],
)
def test_the_disagreement_is_named(info, node, plugins, gpus, expected):
    assert [each["id"] for each in finding.fold(examine(info(**node), plugins, gpus)["findings"])] == expected


def test_a_fault_of_the_node_explains_the_plugins(info):
    broken = finding.Finding("driver-absent", "module", "No driver.", [], "").plain()
    joined = finding.joined(finding.verdict([broken], [], []), examine(info(), [plugin()], 0))
    assert [(each["id"], each["consequences"][0]["id"]) for each in joined["findings"]] == [
        ("driver-absent", "plugin-offers-nothing")
    ]


def test_a_cluster_that_cannot_be_asked_is_not_healthy(info, tmp_path):
    asked = {"kubeconfig": str(tmp_path / "absent"), "context": None, "kubectl": "kubectl"}
    answer = examination.run({**asked, "nodes": [{"host": "one", "info": info()}]})["one"]
    assert not finding.joined(finding.verdict([], [], []), answer)["healthy"]
    assert "absent" in answer["unchecked"][0]["reason"]
    assert examine(info("stranger"), [])["unchecked"]
