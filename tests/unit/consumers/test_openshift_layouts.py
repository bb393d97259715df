"""Layouts as settings of OpenShift's GPU Operator."""

import random
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.consumers import openshift
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import request
from ansible_collections.gpunode.provision.plugins.modules import _gpu_openshift as gpu_openshift

A100 = {"A100-4C": 10}


def render(**params):
    return openshift.render({**{key: spec.get("default") for key, spec in gpu_openshift.ARGUMENTS.items()}, **params})


def appended(files, title):
    steps = yaml.safe_load(files["hyperconverged.patch.yaml"])
    return [step["value"] for step in steps if step["path"] == f"/spec/permittedHostDevices/{title}/-"]


def spec(files, name):
    return yaml.safe_load(files[name])["spec"]


def test_the_part_that_makes_vgpus_is_on_and_reads_our_config():
    files, warnings = render(vgpu_layout=A100, vgpu_manager_image="reg:5000/a/vgpu-manager:580.10", nodes=["w1", "w2"])
    policy, name = (
        spec(files, "clusterpolicy.patch.yaml"),
        yaml.safe_load(files["vgpu-configmap.yaml"])["metadata"]["name"],
    )
    assert policy == {
        "sandboxWorkloads": {"enabled": True},
        "sandboxDevicePlugin": {"enabled": True},
        "vgpuDeviceManager": {"enabled": True, "config": {"name": name, "default": "gpu-node"}},
        "vgpuManager": {"enabled": True, "repository": "reg:5000/a", "image": "vgpu-manager", "version": "580.10"},
    }
    assert (
        'w1 w2 "$@" nvidia.com/gpu.workload.config=vm-vgpu nvidia.com/vgpu.config=gpu-node' in files["node-labels.sh"]
    )
    assert "intel_iommu=on" in spec(files, "iommu-machineconfig.yaml")["kernelArguments"]
    assert "vendor VFIO it never passes" in warnings[0]
    assert name not in render(vgpu_layout={"A100-4C": 9})[0]["clusterpolicy.patch.yaml"]


@pytest.mark.parametrize(
    ("written", "name", "selectors"),
    [
        ("grid a100-4c", "A100-4C", ["GRID A100-4C"]),
        ("GRID_A100-4C", "A100-4C", ["GRID A100-4C"]),
        ("rtx6000-ada-2q", "RTX6000-Ada-2Q", ["GRID RTX6000-Ada-2Q", "NVIDIA RTX6000-Ada-2Q"]),
        ("NVIDIA DC-1-24QGFX", "DC-1-24QGFX", ["NVIDIA DC-1-24Q", "NVIDIA DC-1-24QGFX"]),
    ],
)
def test_a_type_is_spelt_as_each_reader_wants_it(written, name, selectors):
    files, _warnings = render(vgpu_layout={written: 1})
    assert request.vgpu_entries(None, files["vgpu-configmap.yaml"], None)[0].counts == {name: 1}
    permitted = appended(files, "mediatedDevices")
    assert sorted(entry["mdevNameSelector"] for entry in permitted) == selectors


def test_any_layout_reads_back_and_means_the_same_on_any_node():
    chance = random.Random(5)
    filters = [None, "0x20B010DE", ["0x1EB810DE", "0x233010DE"], "0x20B010DE:0x134F10DE"]
    for _round in range(60):
        layout = [{"device_filter": each} for each in filters if chance.random() < 0.6 or not each]
        layout += [{"gpus": index, "device_filter": chance.choice(filters)} for index in chance.sample(range(4), 2)]
        chance.shuffle(layout)
        layout = [{**entry, "types": {"A100-4C": count}} for count, entry in enumerate(layout)]
        text = render(vgpu_layout=layout)[0]["vgpu-configmap.yaml"]
        declared, read = request.vgpu_entries(layout, None, None), request.vgpu_entries(None, text, None)
        assert sorted(map(repr, declared)) == sorted(repr(replace(entry, strict=True)) for entry in read)
        gpus = [pci.Device(f"0000:0{bus}:00.0", chance.choice([0x20B0, 0x1EB8, 0x2236])) for bus in range(4)]
        boards = {gpu.address: chance.choice([0x134F10DE, 1]) for gpu in gpus}
        ours, theirs = (request.resolve(entries, gpus, {}, boards.get) for entries in (declared, read))
        assert {address: replace(entry, strict=False) for address, entry in ours.items()} == theirs
        assert render(vgpu_config=text)[0]["vgpu-configmap.yaml"] == text


def test_a_mig_layout_goes_to_the_mig_manager():
    layout = [{"gpus": 0, "profiles": {"3g.20gb": 2}}, {"gpus": 1, "enabled": False}, {"gpus": 2, "profiles": {}}]
    files, warnings = render(mig_layout=layout)
    read = request.mig_entries(None, files["mig-configmap.yaml"], "gpu-node")
    assert [replace(entry, strict=True) for entry in read] == request.mig_entries(layout, None, None)
    assert not request.mig_entries(None, files["mig-configmap.yaml"], "all-disabled")[0].enabled
    assert list(spec(files, "clusterpolicy.patch.yaml")) == ["migManager", "mig"]
    assert ("iommu-machineconfig.yaml" in files, warnings) == (False, [])
    assert "applies each in turn" in render(mig_layout=[*layout, {"enabled": False}])[1][0]


def test_passthrough_permits_the_models_that_are_named():
    assert "no model is known" in render(workload="vm-passthrough")[1][0]
    files, _warnings = render(workload="vm-passthrough", resource_names={"2236": "GA102GL_A10"})
    assert spec(files, "clusterpolicy.patch.yaml")["vfioManager"] == {"enabled": True}
    (entry,) = appended(files, "pciHostDevices")
    assert list(entry.values()) == ["10DE:2236", "nvidia.com/GA102GL_A10", True]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({}, "nothing to render"),
        ({"vgpu_layout": {"gpus": "07:00.0", "types": A100}}, "0000:07:00.0.*only by its model and its index"),
        ({"mig_layout": {"gpus": "GPU-0a1b2c3d-0000-4000-8000-00000000000f", "enabled": False}}, "its index"),
        ({"vgpu_layout": [A100, A100]}, "Entries 1 and 2"),
        ({"vgpu_layout": {"types": {"nvidia-468": 1}}}, "does not take nvidia-468"),
        ({"mig_layout": {"profiles": {19: 1}}}, "does not take 19"),
        ({"vgpu_layout": {"A100-4C": 1, "A100-1-5C": 1}}, "both time-sliced and MIG-backed"),
        ({"vgpu_layout": A100, "workload": "container"}, "gpu_workload is container"),
        ({"vgpu_layout": A100, "workload": "vm-passthrough"}, "no vGPU or MIG layout"),
        ({"workload": "vm-passthrough", "vfio_gpus": ["0000:3b:00.0"]}, "all GPUs of a node"),
        ({"workload": "vm-passthrough", "vfio_gpus": 0}, "all GPUs of a node"),
        ({"vgpu_layout": A100, "vfio_gpus": [1]}, "all GPUs of a node"),
        ({"mig_layout": {"1g.5gb": 7}, "vfio_gpus": "all"}, "set gpu_workload to vm-passthrough"),
        ({"vgpu_layout": A100, "vgpu_manager_image": "vgpu-manager"}, "not an image"),
        ({"vgpu_layout": A100, "nodes": ["a b"]}, "cannot be a node's name"),
        ({"vgpu_layout": A100, "pool": "GPU nodes"}, "MachineConfigPool"),
    ],
)
def test_what_the_operator_cannot_do_is_refused(params, cause):
    with pytest.raises(GpuError, match=cause):
        render(**params)
