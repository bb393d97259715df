"""Containers' part of a cluster, beside nodes for virtual machines and MIG layouts that change."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import configuration
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.charts import CHARTS
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.plugins import Plugin
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.support import Support
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import labels, labels_and_taints
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes.hosts import Host
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes.sharing import Sharing
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import verification

MIXED = Sharing(mig_strategy="mixed")
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def node(labels=None, **resources):
    status = {kind: {f"nvidia.com/{name}": count for name, count in each.items()} for kind, each in resources.items()}
    return {"metadata": {"name": "n", "labels": labels or {}}, "status": {**READY, **status}}


@pytest.fixture
def wanted(info, gpu):
    def make(profiles, has_workload=False):
        host = Host("n", None, info(gpus=[gpu("A100", profiles)]), {}, [])
        return configuration.node_metadata(
            host, Support.of_host(host.info), CHARTS["nvidia"], MIXED, True, has_workload
        )

    return make


def test_the_plugin_keeps_off_nodes_for_machines_whatever_else_marks_them(render):
    assert "affinity" not in render()["helm_values"]
    affinity = render(vm_nodes=True)["helm_values"]["affinity"]["nodeAffinity"]
    terms = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]

    def attracts(found):
        return any(
            all(
                (found.get(each["key"]) in each["values"]) == (each["operator"] == "In")
                for each in term["matchExpressions"]
            )
            for term in terms
        )

    for key in verification.GPU_NODE_LABELS:
        assert attracts({key: "true"})
        assert attracts({key: "true", labels.WORKLOAD: "container"})
        assert not attracts({key: "true", labels.WORKLOAD: "vm-vgpu"})
    assert not attracts({})


def test_the_operator_serves_nodes_for_machines_without_managing_them(render):
    values = render(plugin="operator", vm_nodes=True)["helm_values"]
    assert values["sandboxWorkloads"]["enabled"]
    assert not any(
        values[part]["enabled"] for part in ("migManager", "vgpuManager", "vgpuDeviceManager", "vfioManager")
    )


def test_a_node_for_machines_is_not_verified_although_kubelet_remembers_its_gpus():
    assert verification._has_gpus(node(capacity={"gpu": 2}))
    assert not verification._has_gpus(
        node({labels.WORKLOAD: "vm-passthrough", labels.PRESENT: "true"}, capacity={"gpu": 2})
    )


def test_a_node_that_is_back_with_containers_says_so(wanted):
    assert (
        labels_and_taints.patch(node({labels.WORKLOAD: "vm-vgpu"}), wanted(None, True))["metadata"]["labels"][
            labels.WORKLOAD
        ]
        == "container"
    )
    assert labels.WORKLOAD not in wanted(None).labels


def test_every_label_that_describes_gpus_is_known_as_one(wanted):
    assert all(map(labels.DESCRIBING.fullmatch, wanted(["1g.5gb+me"]).labels))


@pytest.mark.parametrize("before", [None, ["3g.20gb"], ["3g.20gb"] * 2, ["1g.5gb"]])
@pytest.mark.parametrize("after", [None, ["3g.20gb"] * 2])
def test_the_plugin_restarts_just_when_the_layout_has_changed(wanted, before, after):
    marked = labels_and_taints.patch(node(), wanted(before))
    marked["metadata"]["name"] = "n"
    assert configuration.is_repartitioned(marked, wanted(after), MIXED) == (before != after)


@pytest.mark.parametrize(("offered", "restart"), [({}, False), ({"mig-3g.20gb": 1}, False), ({"gpu": 1}, True)])
def test_on_a_first_run_what_the_node_offers_decides(wanted, offered, restart):
    assert configuration.is_repartitioned(node(capacity=offered), wanted(["3g.20gb"]), MIXED) == restart


def test_resources_of_an_earlier_layout_are_not_unhealthy(gpu):
    container = {"env": [{"name": "MIG_STRATEGY", "value": "mixed"}], "image": "k8s-device-plugin"}
    daemon_set = {
        "metadata": {"name": "plugin", "namespace": "n", "generation": 1},
        "spec": {"template": {"spec": {"containers": [container]}}},
        "status": {"observedGeneration": 1, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1},
    }
    running = [Plugin(daemon_set, {"n": {"metadata": {"name": "pod"}, "status": READY}})]
    found = node(capacity={"gpu": 1, "mig-3g.20gb": 2, "mig-1g.5gb": 1}, allocatable={"mig-1g.5gb": 1})
    assert verification.Target(found, running, gpus=[gpu("A100", ["1g.5gb"])]).obstacle() is None
    sick = verification.Target(found, running, gpus=[gpu("A100", ["1g.5gb", "3g.20gb"])]).obstacle()
    assert "reports 2 of its nvidia.com/mig-3g.20gb as" in sick
