"""Telling plugins apart, and the changes that would harm a running cluster."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import guards, plugins
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.plugins import Plugin
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.support import Support
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import labels_and_taints
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes.labels_and_taints import NodeMetadata
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import probes
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify.verification import Target
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def daemon_set(name="plugin", image="nvcr.io/nvidia/k8s-device-plugin:v0.20.0", labels=None, **status):
    pod = {"containers": [{"image": image}], "volumes": [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]}
    annotations = {"deprecated.daemonset.template.generation": "3"}
    return {
        "metadata": {"name": name, "namespace": "n", "generation": 3, "annotations": annotations, "labels": labels},
        "spec": {"template": {"spec": pod}},
        "status": {"observedGeneration": 3, "desiredNumberScheduled": 2, **status},
    }


@pytest.mark.parametrize(
    ("name", "image", "ours"),
    [
        ("x", "nvcr.io/nvidia/k8s-device-plugin:v0.20.0", True),
        ("nvidia-device-plugin", "amd.example.com/k8s-device-plugin:1", True),
        ("x", "docker.io/projecthami/hami:v2.10.0", True),
        ("nvidia-gpu-device-plugin-small-cos", "gke.gcr.io/x@sha256:0", True),
        ("aws-efa-k8s-device-plugin", "ecr.example/eks/aws-efa-k8s-device-plugin:v0.5", False),
        ("x", "nvcr.io/nvidia/mellanox/sriov-network-device-plugin:v3", False),
        ("amdgpu-device-plugin-daemonset", "rocm/k8s-device-plugin", False),
        ("nvidia-sandbox-device-plugin-daemonset", "nvcr.io/nvidia/kubevirt-gpu-device-plugin:v1", False),
    ],
)
def test_only_plugins_for_nvidia_gpus_count(name, image, ours):
    assert plugins.is_plugin(daemon_set(name, image)) == ours


@pytest.mark.parametrize(("updated", "current"), [(1, False), (2, True)])
def test_a_pod_is_current_again_after_a_change_is_taken_back(updated, current):
    pod = {"metadata": {"labels": {"pod-template-generation": "1"}}}
    assert Plugin(daemon_set(updatedNumberScheduled=updated), {}).is_current(pod) == current


@pytest.mark.parametrize(
    ("capacity", "allocatable", "obstacle"),
    [
        ({"gpu": 4, "mig-1g.10gb": 7}, {"gpu": 0, "mig-1g.10gb": 7}, "4 of its nvidia.com/gpu as unhealthy"),
        ({"gpu": 4}, {"gpu": 3}, "1 of its nvidia.com/gpu"),
        ({"gpu": 4, "gpu.shared": 8}, {"gpu": 0, "gpu.shared": 8}, None),
        ({"gpu": 4, "gpu.shared": 8}, {"gpu": 4, "gpu.shared": 0}, None),
    ],
)
def test_unhealthy_devices_fail_a_node_and_renamed_ones_do_not(capacity, allocatable, obstacle):
    status = {
        key: {f"nvidia.com/{name}": str(count) for name, count in counts.items()}
        for key, counts in (("capacity", capacity), ("allocatable", allocatable))
    }
    found = Target({"metadata": {"name": "a"}, "status": {**READY, **status}}, []).obstacle()
    assert obstacle in found if obstacle else found is None


def test_hami_without_its_scheduler_or_webhook_is_not_merely_busy():
    hami = Plugin(daemon_set(labels={"app.kubernetes.io/component": "hami-device-plugin"}), {"a": {"status": READY}})
    assert "scheduler" in Target({"metadata": {"name": "a"}, "status": READY}, [hami], False).obstacle()
    refused = {"type": "PodScheduled", "status": "False", "message": "1 Insufficient nvidia.com/gpumem"}
    assert probes.was_turned_away({"status": {"conditions": [refused]}})


def test_only_a_change_of_sharing_or_one_under_mps_is_harmful(render):
    plain, sliced, mps = (render(sharing=method)["helm_values"] for method in ("none", "time-slicing", "mps"))
    assert not any(guards.harm_of_values(old, new) for old, new in [(None, sliced), (sliced, {**sliced, "a": 1})])
    assert all("a second time" in guards.harm_of_values(old, new) for old, new in [(plain, sliced), (sliced, plain)])
    assert all("MPS" in guards.harm_of_values(old, new) for old, new in [(None, mps), (mps, plain), (mps, mps)])


def test_values_never_remove_a_driver_that_the_operator_runs(render, info):
    with pytest.raises(GpuError, match="would remove it"):
        render(info(driver_root="/run/nvidia/driver"), plugin="operator")


def test_an_install_has_to_work_on_the_nodes_outside_the_run():
    with pytest.raises(GpuError, match=r"not in this run.* on b: NVIDIA's runtime ignores requests by mounts"):
        guards.refuse_unready_others({"b": Support(accepts_mounts=False)}, "volume-mounts")


def test_a_derived_label_gives_way_to_somebody_elses_value_and_a_named_one_does_not():
    node = {"metadata": {"name": "a", "labels": {"nvidia.com/mps.capable": "true", "gpu": "a100"}}}
    wanted = NodeMetadata(
        {"nvidia.com/mps.capable": "false", "gpu": "on"}, [], {}, frozenset(["nvidia.com/mps.capable"])
    )
    assert labels_and_taints.patch(node, wanted)["metadata"]["labels"] == {"gpu": "on"}
    assert labels_and_taints.contested(node, wanted) == ["nvidia.com/mps.capable"]


def test_a_relative_command_that_is_missing_is_reported_with_the_folder_it_was_looked_for_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GpuError, match=f"no 'bin/helm' in {tmp_path}, .* Make gpu_helm absolute"):
        kubectl.program("bin/helm", "gpu_helm")
    with pytest.raises(GpuError, match="Install it"):
        kubectl.program(f"{tmp_path}/helm", "gpu_helm")
