"""The claims that are prepared on a node, from files as kubelet 1.34 and NVIDIA's DRA driver write them."""

import json
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import nested, procfs, usage
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import processes
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.transition import Transition
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.vfio import binding
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import kubelet, prepared_claims
from ansible_collections.gpunode.provision.plugins.module_utils._node.uninstall import layers
from ansible_collections.gpunode.provision.plugins.module_utils._node.workloads import selection, teardown, unpartition

POD = "0a1b2c3d-1111-2222-3333-444455556666"
SANDBOX = processes.Process(10_000_000, "pause")


@pytest.fixture
def node(monkeypatch, tmp_path):
    """Only the sandbox of its one pod runs, as between two starts of a container."""
    found, peek = SimpleNamespace(processes=[SANDBOX], entries=[], folder=tmp_path), files.peek
    groups = {f"/proc/{SANDBOX.pid}/cgroup": f"0::/kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice"}
    monkeypatch.setattr(files, "peek", lambda path: groups.get(path) or peek(path))
    monkeypatch.setattr(processes, "running", lambda: found.processes)
    monkeypatch.setattr(procfs, "mig_minors", lambda: {"gpu0/gi1/access": 12, "gpu0/gi2/access": 21})
    monkeypatch.setattr(kubelet, "KUBELET_ROOT", str(tmp_path))
    monkeypatch.setattr(prepared_claims, "SPECS", prepared_claims.SPECS.replace("/var/run/cdi", str(tmp_path)))
    return found


def prepare(node, name, *paths, driver="gpu.nvidia.com"):
    kind, device = f"k8s.{driver}/claim", f"uid-{name}-gpu-0"
    edits = {"deviceNodes": [{"path": path, "hostPath": path} for path in paths]}
    spec = {"cdiVersion": "0.5.0", "kind": kind, "devices": [{"name": device, "containerEdits": edits}]}
    (node.folder / f"k8s.{driver}-claim_uid-{name}.yaml").write_text(yaml.safe_dump(spec))
    devices = [{"PoolName": "gpu1", "DeviceName": "gpu-0", "RequestNames": ["a"], "CDIDeviceIDs": [f"{kind}={device}"]}]
    state = {"ClaimUID": f"uid-{name}", "ClaimName": name, "Namespace": "team", "PodUIDs": {POD: {}}}
    node.entries.append({**state, "DriverState": {driver: {"Devices": devices}}})
    data = {"kind": "DRACheckpoint", "ClaimInfoStateList": node.entries}
    (node.folder / "dra_manager_state").write_text(json.dumps({"Data": json.dumps(data), "Checksum": 1}))


def names(claims):
    return [each.name for each in claims]


def test_a_claim_counts_for_its_own_gpu_and_instance(node):
    prepare(node, "whole", "/dev/nvidia1")
    prepare(node, "slice", "/dev/nvidia0", "/dev/nvidia-caps/nvidia-cap12")
    prepare(node, "channel", "/dev/nvidia-caps-imex-channels/channel0", driver="compute-domain.nvidia.com")
    assert names(prepared_claims.of_any_gpu()) == ["team/whole", "team/slice"]
    assert [names(prepared_claims.of_gpu(minor)) for minor in range(3)] == [["team/slice"], ["team/whole"], []]
    assert [names(prepared_claims.of_instance(0, each)) for each in (1, 2)] == [["team/slice"], []]


def test_the_checkpoint_is_read_where_kubelet_has_its_root(node, monkeypatch):
    prepare(node, "whole", "/dev/nvidia1")
    (root := node.folder / "k0s").mkdir()
    (node.folder / "dra_manager_state").rename(root / "dra_manager_state")
    monkeypatch.setattr(kubelet, "running", lambda: [["kubelet", f"--root-dir={root}"]])
    assert names(prepared_claims.of_any_gpu()) == ["team/whole"]


def test_the_claim_of_a_pod_that_is_gone_counts_for_nothing(node):
    prepare(node, "whole", "/dev/nvidia1")
    node.processes.clear()
    assert prepared_claims.of_any_gpu() == []


@pytest.mark.parametrize("text", ["", "{", "devices: 3"])
def test_a_spec_that_does_not_load_hides_no_other_claim(node, text):
    prepare(node, "whole", "/dev/nvidia1")
    (node.folder / "k8s.gpu.nvidia.com-claim_other.yaml").write_text(text)
    assert names(prepared_claims.of_any_gpu()) == ["team/whole"]


def test_a_damaged_checkpoint_matters_only_where_the_driver_has_prepared_something(node):
    (node.folder / "dra_manager_state").write_text("{}")
    assert prepared_claims.of_any_gpu() == []
    prepare(node, "whole", "/dev/nvidia1")
    (node.folder / "dra_manager_state").write_text("{}")
    with pytest.raises(Failed, match="dra_manager_state cannot be read"):
        prepared_claims.of_any_gpu()


@pytest.mark.parametrize(("wipes", "lost", "refused"), [(True, [], True), (False, [1], True), (False, [2], False)])
def test_a_mig_change_needs_consent_to_take_what_a_claim_has(node, wipes, lost, refused):
    prepare(node, "slice", "/dev/nvidia0", "/dev/nvidia-caps/nvidia-cap12")
    change = SimpleNamespace(
        card=SimpleNamespace(minor=0, pids=()),
        wipes=wipes,
        lost_instances=[SimpleNamespace(id=each, pids=()) for each in lost],
        lost_vgpus=[],
        enables_functions=False,
        disables_functions=False,
    )
    Transition.refuse_harm(change, True)
    if refused:
        with pytest.raises(Refused, match="take it from the pod with the ResourceClaim team/slice"):
            Transition.refuse_harm(change, False)
    else:
        Transition.refuse_harm(change, False)


def test_an_uninstall_needs_consent_while_a_claim_is_prepared(node):
    prepare(node, "whole", "/dev/nvidia1")
    layers._refuse_busy(True, pods_too=True)
    with pytest.raises(Refused, match="in use by the pod with the ResourceClaim team/whole"):
        layers._refuse_busy(False, pods_too=True)


@pytest.mark.parametrize(("minor", "refused"), [(1, True), (0, False)])
def test_passthrough_needs_consent_to_take_the_gpu_of_a_claim(node, monkeypatch, minor, refused):
    prepare(node, "whole", "/dev/nvidia1")
    monkeypatch.setattr(procfs, "details", lambda addresses: {each: {"minor": minor} for each in addresses})
    monkeypatch.setattr(usage, "refuse_fabric_stop", lambda *_arguments: None)
    members = [SimpleNamespace(address="ffff:07:00.0", driver="nvidia", on_vfio=False)]
    binding.refuse_harm(members, True)
    if refused:
        with pytest.raises(Refused, match="through would take it from the pod with the ResourceClaim team/whole"):
            binding.refuse_harm(members, False)
    else:
        binding.refuse_harm(members, False)


@pytest.mark.parametrize("wanted", ["vm-passthrough", "vm-vgpu"])
def test_a_workload_switch_needs_consent_while_a_claim_is_prepared(node, monkeypatch, wanted):
    monkeypatch.setattr(nested, "refuse", lambda _change: None)
    monkeypatch.setattr(selection, "on_the_bus", lambda: ["ffff:07:00.0"])
    monkeypatch.setattr(unpartition, "plan", lambda *_arguments: Plan())

    def switch(allow):
        return teardown.plan("container", wanted, False, {"allow_disruption": allow, "keep_passed_through": []})

    switch(False)
    prepare(node, "whole", "/dev/nvidia1")
    switch(True)
    with pytest.raises(Refused, match=f"{wanted} would take the GPUs from the pod with the ResourceClaim team/whole"):
        switch(False)
