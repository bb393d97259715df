"""Labelling nodes with their workload, and noticing who would undo our work."""

import contextlib
import json
from pathlib import Path

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.consumers import kubevirt, workloads
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import labels, labels_and_taints
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, GpuError


def merged(item, change):
    if not isinstance(change, dict):
        return change
    both = {**item, **{key: merged(item.get(key, {}), value) for key, value in change.items()}}
    return {key: value for key, value in both.items() if value is not None}


class Cluster:
    """Stands in for kubectl."""

    def __init__(self):
        self.nodes = {name: {"metadata": {"name": name, "labels": {"zone": "a"}}} for name in ("mdev", "plain")}
        self.specs = {}

    def list(self, kind):
        if kind == "nodes":
            return list(self.nodes.values())
        spec = self.specs.get(kind, "the server doesn't have a resource type")
        if isinstance(spec, str):
            raise Failed(spec)
        return [{"metadata": {"name": "one"}, "spec": spec}]

    def run(self, _verb, _kind, name, _type, file, *dry_run):
        if not dry_run:
            self.nodes[name] = merged(self.nodes[name], json.loads(Path(file.partition("=")[2]).read_text()))

    def labels(self, name):
        return self.nodes[name]["metadata"]["labels"]


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    monkeypatch.setattr(workloads.Kubectl, "of", lambda _params: found)
    return found


@pytest.fixture
def run(fleet):
    params = {"nodes": [fleet["mdev"], fleet["plain"]], "device_plugin": "operator", "allow_disruption": False}
    return lambda check=False, **more: workloads.run({**params, **more}, check)


def test_a_node_that_leaves_containers_loses_only_our_gpu_labels(cluster, run):
    ours = {labels.PRESENT: "true", "nvidia.com/mig-1g.5gb.count": "7", "gpu": "on", "team": "ml"}
    for name, node in cluster.nodes.items():
        node["metadata"]["labels"]["nvidia.com/gpu.family"] = "theirs"
        cluster.nodes[name] = merged(node, labels_and_taints.patch(node, labels_and_taints.NodeMetadata(ours, [], {})))
    before = dict(cluster.labels("mdev"))
    assert run(check=True)["changed"]
    assert cluster.labels("mdev") == before
    assert run()["warnings"] == []
    assert cluster.labels("plain") == {**before, labels.WORKLOAD: "container"}
    kept = {"zone": "a", "team": "ml", "nvidia.com/gpu.family": "theirs"}
    assert cluster.labels("mdev") == {**kept, labels.WORKLOAD: "vm-vgpu"}
    # The GPU Operator sets this one again, and then it is the Operator's.
    cluster.labels("mdev")[labels.PRESENT] = "true"
    assert not run()["changed"]


@pytest.mark.parametrize(
    ("gates", "enabled", "refused"),
    [
        ([], None, True),
        ([kubevirt.KUBEVIRT_MDEV_GATE], None, False),
        ([], False, False),
        ([kubevirt.KUBEVIRT_MDEV_GATE], True, True),
    ],
)
def test_a_kubevirt_that_would_delete_mdevs_is_refused(cluster, run, gates, enabled, refused):
    settings = {"developerConfiguration": {"featureGates": gates}, "mediatedDevicesConfiguration": {"enabled": enabled}}
    cluster.specs[kubevirt.KUBEVIRT] = {"configuration": settings}
    with pytest.raises(GpuError, match="mdev would lose vGPUs") if refused else contextlib.nullcontext():
        assert run(device_plugin="kubevirt")["warnings"] == []
    assert (labels.WORKLOAD not in cluster.labels("mdev")) == refused
    assert workloads.kubevirt_info({}, False)["spared"] == ([] if refused else ["*"])


def test_a_cluster_without_kubevirt_spares_every_type_and_one_that_may_not_be_read_tells_nothing(cluster):
    assert workloads.kubevirt_info({}, False)["spared"] == ["*"]
    cluster.specs[kubevirt.KUBEVIRT] = "Error from server (Forbidden)"
    assert "spared" not in workloads.kubevirt_info({}, False)


@pytest.mark.parametrize(("policy", "plugin"), [(None, "kubevirt"), ({"sandboxDevicePlugin": {}}, "operator")])
def test_with_no_plugin_chosen_kubevirt_offers_the_devices_unless_there_is_an_operator(cluster, run, policy, plugin):
    cluster.specs[kubevirt.KUBEVIRT] = {"configuration": {"mediatedDevicesConfiguration": {"enabled": False}}}
    if policy:
        cluster.specs[workloads.POLICIES] = policy
    result = run(device_plugin=None)
    assert (result["cluster"]["device_plugin"], bool(result["warnings"])) == (plugin, bool(policy))


@pytest.mark.parametrize(
    ("selector", "external", "refused"),
    [("GRID A100-4C", True, False), ("GRID A100-4C", False, True), ("T4", True, True)],
)
def test_kubevirt_spares_the_types_that_another_plugin_offers(cluster, run, selector, external, refused):
    entry = {"mdevNameSelector": selector, "externalResourceProvider": external}
    cluster.specs[kubevirt.KUBEVIRT] = {"configuration": {"permittedHostDevices": {"mediatedDevices": [entry]}}}
    with pytest.raises(GpuError, match="would lose vGPUs") if refused else contextlib.nullcontext():
        assert run()["changed"]


SANDBOX = {"sandboxWorkloads": {"enabled": True}, "sandboxDevicePlugin": {"enabled": True}}


@pytest.mark.parametrize(
    ("policy", "plugin", "words"),
    [
        (SANDBOX, "operator", None),
        (SANDBOX, "kubevirt", "would both offer"),
        (None, "kubevirt", None),
        (None, "operator", "nothing would offer"),
        ({**SANDBOX, "sandboxDevicePlugin": {}}, "operator", "nothing would offer"),
        ({**SANDBOX, "sandboxWorkloads": {"enabled": True, "mode": "kata"}}, "operator", "nothing would offer"),
        ("Forbidden", "operator", "may not list"),
    ],
)
def test_exactly_one_plugin_must_offer_the_devices(cluster, run, policy, plugin, words):
    cluster.specs[kubevirt.KUBEVIRT] = {"configuration": {"mediatedDevicesConfiguration": {"enabled": False}}}
    if policy:
        cluster.specs[workloads.POLICIES] = policy
    assert [words in warning for warning in run(device_plugin=plugin)["warnings"]] == ([True] if words else [])


def test_no_label_calls_the_operators_mig_manager_to_our_instances(cluster, run, fleet):
    fleet["plain"]["gpus"]["devices"][0]["mig"]["mode"] = "enabled"
    policy = cluster.specs[workloads.POLICIES] = {**SANDBOX, "migManager": {"config": {"default": "all-disabled"}}}
    assert "would turn MIG off on plain" in run(nodes=[fleet["plain"]])["warnings"][0]
    cluster.labels("plain")[labels.WORKLOAD] = "vm-vgpu"
    with pytest.raises(GpuError, match="would turn MIG off on plain"):
        run()
    cluster.labels("plain")[workloads.MIG_CONFIG] = "all-1g.5gb"
    assert run(check=True)["warnings"] == []
    del cluster.labels("plain")[workloads.MIG_CONFIG]
    policy["migManager"]["enabled"] = False
    assert run()["warnings"] == []


def test_a_missing_right_is_a_warning_and_another_failure_is_an_error(cluster, run):
    cluster.specs[kubevirt.KUBEVIRT] = "Error from server (Forbidden)"
    assert "may not list kubevirts" in run()["warnings"][0]
    cluster.specs[kubevirt.KUBEVIRT] = "i/o timeout"
    with pytest.raises(GpuError, match="timeout"):
        run()


def test_no_label_calls_the_operators_device_manager_to_our_vgpus(cluster, run):
    cluster.specs[workloads.POLICIES] = {part: {"enabled": True} for part in ("sandboxWorkloads", "vgpuDeviceManager")}
    with pytest.raises(GpuError, match="vgpuDeviceManager on, which would take over mdev"):
        run()
    assert cluster.labels("mdev") == cluster.labels("plain") == {"zone": "a"}
    assert run(allow_disruption=True)["changed"]
    assert "would take over" in run()["warnings"][0]
    cluster.specs[workloads.POLICIES] = {}
    assert "sandboxWorkloads off" in run()["warnings"][0]


def test_a_vgpu_host_without_vgpus_is_warned_of(fleet):
    assert "wait for ever" in workloads.device_warnings([{**fleet["plain"], "workload": "vm-vgpu"}], operator=True)[0]


@pytest.mark.parametrize(
    ("workload", "beside", "served"),
    [
        ("vm-passthrough", None, True),
        ("vm-passthrough", "plain", False),
        ("container", None, False),
        ("vm-vgpu", "mdev", True),
        ("vm-vgpu", "vendor", False),
    ],
)
def test_a_whole_gpu_on_a_node_where_the_operators_plugin_never_starts_is_warned_of(fleet, workload, beside, served):
    host = {**fleet["whole"], "workload": workload}
    host["gpus"]["devices"] += fleet[beside]["gpus"]["devices"] if beside else []
    assert (f"whole: {workloads.NO_PLUGIN}" not in workloads.device_warnings([host], operator=True)) == served


def test_only_the_operators_plugin_offers_a_gpu_with_a_variant_driver(fleet):
    assert workloads.device_warnings([fleet["whole"]], operator=False) == []
    fleet["whole"]["gpus"]["devices"][0]["driver"] = "nvgrace_gpu_vfio_pci"
    assert workloads.device_warnings([fleet["whole"]], operator=True) == []
    assert "not to a variant" in workloads.device_warnings([fleet["whole"]], operator=False)[0]
