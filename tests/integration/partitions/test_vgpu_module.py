"""The vgpu module and the boots that repeat it. The tests share a node, and each starts from GPUs with no vGPU."""

import json
import uuid

import pytest
from harness import checks, partitions, plays
from harness.partitions import DEVICES
from integration.runtimes.by_hand import Modules
from lab import Node, hardware, vms
from lab.packages import vgpu

MODELS = ("a100", "t4", "l40s", "rtx-pro-6000")
A100, T4, L40S, BLACKWELL = (hardware.gpu(model, index)["pci_address"] for index, model in enumerate(MODELS))
RECORD = "/etc/gpu-node/partitions.json"
FAULTS = ("sriov_fails", "vgpu_create_fails", "vgpu_create_fails_from", "busy", "iommu")


@pytest.fixture(scope="module")
def shared():
    board = {**hardware.load("t4"), "gpus": [hardware.gpu(model, index) for index, model in enumerate(MODELS)]}
    with Node.create("vgpu-module", "debian13", board) as node:
        modules = Modules(node)
        modules.succeeds("vgpu_manager", src=vgpu.DEB, checksum=node.run(f"sha256sum {vgpu.DEB}").stdout[:64])
        yield modules


@pytest.fixture
def modules(shared):
    yield shared
    for parent, name, _kind in partitions.vgpus(shared.node):
        vms.stop(shared.node, parent if name == "-" else name)
    shared.node.configure(**dict.fromkeys(FAULTS))
    shared.succeeds("vgpu", layout=[{"types": {}}])
    shared.succeeds("mig", layout=[{"enabled": False}])


@pytest.fixture
def node(modules):
    return modules.node


def layout(types):
    return [{"gpus": [address], "types": counts} for address, counts in types.items()]


def state(node):
    record = node.run(f"cat {RECORD}", check=False).stdout
    return partitions.vgpus(node), partitions.mig_devices(node), partitions.all_functions_are_up(node), record


def refused(modules, types, **arguments):
    before = state(modules.node)
    message = modules.fails("vgpu", layout=layout(types), **arguments)
    assert state(modules.node) == before
    return message


@pytest.mark.extended
def test_functions_that_do_not_come_are_an_error_although_the_script_exits_with_0(modules, node):
    node.configure(sriov_fails=5)
    assert "has 0 virtual functions, not 16" in refused(modules, {A100: {"A100X-4C": 1}})
    node.configure(sriov_fails=2)
    planned = modules.succeeds("vgpu", layout=layout({A100: {"A100X-4C": 1}}), check_mode=True)
    assert not partitions.vgpus(node)
    modules.succeeds("vgpu", layout=layout({A100: {"A100X-4C": 1}}))
    assert partitions.meets_the_validator(node)
    assert [each[1] for each in partitions.vgpus(node)] == [planned["gpus"][0]["vgpus"][0]["uuid"]]


@pytest.mark.extended
def test_a_missing_lspci_is_named_before_any_change(modules, node):
    modules.succeeds("vgpu", layout=layout({A100: {"A100X-20C": 2}, T4: {"T4-8Q": 2}}))
    # MIG mode for these types takes the functions down and up again.
    wanted = {T4: {"T4-4Q": 4}, A100: {"A100X-3-20C": 2}}
    node.run("mv /usr/bin/lspci /srv/lspci")
    try:
        message = refused(modules, wanted)
        assert "Install pciutils" in message and "restored" not in message
        planned = modules.succeeds("vgpu", layout=layout(wanted), check_mode=True)
        assert "once pciutils is installed" in planned["changes"][0]
        modules.succeeds("vgpu", layout=layout({T4: {"T4-4Q": 4}}))
        node.run("touch /run/reboot-required")
        assert "Install pciutils" in modules.fails("_gpu_upgrade", phase="prepare", check_mode=True, allow_reboot=True)
    finally:
        node.run("mv /srv/lspci /usr/bin/lspci; rm -f /run/reboot-required")


@pytest.mark.extended
def test_what_cannot_work_on_one_gpu_keeps_all_from_changing(modules, node):
    fine = {A100: {"A100X-4C": 2}}
    assert "Its types are T4-1Q, T4-2Q" in refused(modules, {**fine, T4: {"T4-3Q": 1}})
    assert "at most 4 x T4-4Q" in refused(modules, {**fine, T4: {"T4-4Q": 5}})
    assert "only one size" in refused(modules, {**fine, T4: {"T4-4Q": 1, "T4-8Q": 1}})
    assert "it needs 61440 MiB" in refused(modules, {**fine, L40S: {"L40S-24Q": 2, "L40S-12Q": 1}})
    assert "at most 8 x L40S-4Q" in refused(modules, {**fine, L40S: {"L40S-4Q": 9, "L40S-12Q": 1}})
    assert "does not fit" in refused(modules, {T4: {"T4-4Q": 1}, A100: {"A100X-3-20C": 2, "A100X-2-10C": 1}})
    node.configure(iommu="off-in-firmware")
    assert "IOMMU" in refused(modules, fine)


@pytest.mark.parametrize(
    ("address", "small", "large"),
    [(A100, "A100X-4C", "A100X-40C"), (L40S, "L40S-12Q", "L40S-48Q")],
    ids=["mdev", "vfio"],
)
def test_only_the_difference_changes_and_a_held_vgpu_stays(modules, node, address, small, large):
    modules.succeeds("vgpu", layout=layout({address: {small: 3}}))
    held = max(partitions.vgpus(node))
    vms.start(node, held[0] if held[1] == "-" else held[1])
    result = modules.succeeds("vgpu", layout=layout({address: {small: 1}}))
    assert partitions.vgpus(node) == {held}
    assert not [step for step in result["changes"] if "make vGPU" in step]
    assert "qemu-system-x86" in refused(modules, {address: {large: 1}}, allow_disruption=True)
    assert "qemu-system-x86" in modules.fails("_gpu_workload", workload="vm-passthrough", allow_disruption=True)
    modules.succeeds("vgpu", layout=layout({address: {small: 2}}))
    assert held in partitions.vgpus(node) and len(partitions.vgpus(node)) == 2


@pytest.mark.extended
def test_a_failure_halfway_restores_the_same_vgpus_or_says_what_is_left(modules, node):
    modules.succeeds("vgpu", layout=layout({A100: {"A100X-20C": 2}, T4: {"T4-8Q": 2}}))
    wanted = {A100: {"A100X-3-20C": 2}, T4: {"T4-4Q": 4}}
    node.configure(vgpu_create_fails=4)
    assert f"The earlier layout of GPU {A100}, {T4} was restored" in refused(modules, wanted)
    node.configure(vgpu_create_fails_from=2)
    message = modules.fails("vgpu", layout=layout({T4: wanted[T4]}))
    assert "It had: vGPU T4-8Q" in message and message.endswith("It now has: undivided.")
    assert partitions.counts(node) == {"A100X-20C": 2}
    node.configure(vgpu_create_fails_from=None)
    assert "it is not as declared" in modules.fails("gpu_verify")
    node.run("gpu-node apply")
    assert partitions.counts(node) == {"A100X-20C": 2, "T4-8Q": 2}


@pytest.mark.extended
def test_vgpus_of_another_owner_are_adopted_and_every_kind_outlasts_a_power_loss(modules, node):
    theirs = str(uuid.UUID(int=7))
    parent = node.run(f"basename $(realpath {DEVICES}/{A100}/virtfn5)").stdout.strip()
    node.run(f"echo {theirs} > {DEVICES}/{parent}/mdev_supported_types/nvidia-468/create")
    definition = f"/etc/mdevctl.d/{parent}/{theirs}"
    node.write(definition, json.dumps({"mdev_type": "nvidia-468", "start": "auto"}))
    types = {
        A100: {"GRID A100X-4C": 2},
        T4: {"t4-2q": 3},
        L40S: {"L40S-4Q": 3, "L40S-24Q": 1},
        BLACKWELL: {"DC-1-12QGFX": 3, "DC-2-48Q": 1},
    }
    assert "nvidia_vgpu_take_over" in refused(modules, types)
    modules.succeeds("vgpu", layout=layout(types), take_over=True)
    node.run(f"test ! -e {definition} -a -e /etc/gpu-node/set-aside/mdevctl.d/{parent}/{theirs}")
    before = state(node)
    assert (parent, theirs, "A100X-4C") in before[0] and len(before[0]) == 13
    node.configure(sriov_fails=2)
    node.power_cycle()
    assert state(node) == before
    assert not modules.succeeds("vgpu", layout=layout(types))["changed"]


@pytest.mark.extended
def test_uuids_that_only_mdevctl_remembers_are_kept_and_a_failure_leaves_them_to_it(modules, node):
    theirs = str(uuid.UUID(int=8))
    definition = f"/etc/mdevctl.d/{T4}/{theirs}"
    node.write(definition, json.dumps({"mdev_type": "nvidia-231", "start": "auto", "attrs": []}))
    node.configure(vgpu_create_fails=2)
    assert "was restored" in refused(modules, {T4: {"T4-2Q": 2}}, take_over=True)
    node.run(f"test -e {definition}")
    modules.succeeds("vgpu", layout=layout({T4: {"T4-2Q": 2}}), take_over=True)
    assert (T4, theirs, "T4-2Q") in partitions.vgpus(node)


@pytest.mark.extended
def test_mig_mode_cannot_contradict_vgpus_that_are_only_on_record(modules, node):
    modules.succeeds("vgpu", layout=layout({A100: {"A100X-40C": 1}}))
    node.run("echo 1 | tee /sys/bus/mdev/devices/*/remove")
    assert "would remove its vGPUs" in modules.fails("mig", layout=[{"gpus": [A100], "profiles": {"7g.40gb": 1}}])


@pytest.mark.extended
def test_a_boot_that_fails_on_one_gpu_makes_the_others_and_tries_again(modules, node):
    modules.succeeds("vgpu", layout=layout({A100: {"A100X-20C": 2}, T4: {"T4-8Q": 2}}))
    before = partitions.vgpus(node)
    node.configure(vgpu_create_fails=1)
    node.reboot()
    assert f"{T4}: make vGPU" in node.run("journalctl -b -o cat -u gpu-node").stdout
    checks.eventually(lambda: partitions.vgpus(node) == before)


@pytest.mark.extended
def test_kubevirt_on_the_node_must_have_its_gate_before_mdevs_are_made(modules, node, tmp_path):
    task = {"import_role": {"name": "gpunode.provision.nvidia_vgpu", "tasks_from": "layout"}}
    (tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "all", "become": True, "gather_facts": False, "tasks": [task]}])
    )
    (tmp_path / "kubectl").write_text(
        '#!/bin/sh\necho \'{"items": [{"metadata": {"name": "kubevirt"}, "spec": {}}]}\'\n'
    )
    (tmp_path / "kubectl").chmod(0o755)
    modules.succeeds("vgpu")
    node.run("cp /bin/sleep /srv/virt-handler && systemd-run --collect --unit=virt-handler /srv/virt-handler 600")
    try:
        assert "KubeVirt" not in modules.succeeds("vgpu", layout=layout({L40S: {"L40S-4Q": 1}}))["warned"]
        before, wanted = partitions.vgpus(node), layout({T4: {"T4-2Q": 1}})
        assert "DisableMDEVConfiguration" in modules.fails("vgpu", layout=wanted)
        role = {
            "playbook": str(tmp_path / "play.yml"),
            "nvidia_vgpu_layout": wanted,
            "nvidia_vgpu_kubevirt_has_gate": True,
        }
        named = plays.play(node, check=False, gpu_kube_context="a", gpu_kubectl=str(tmp_path / "kubectl"), **role)
        assert named.code and "KubeVirt deletes mdevs that it did not make" in named.text, named
        assert partitions.vgpus(node) == before
        assert plays.play(node, **role).changed == 1
    finally:
        node.run("systemctl stop virt-handler")
