"""What `site` leaves on each kind of node, and that a boot with no play brings it back."""

import os
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import checks, partitions, plays
from lab import Node, vms

TYPES = {
    "report": {"A100X-4C": 10},
    "vendor-vfio": {"L40S-12Q": 2, "L40S-24Q": 1},
    "turing": {"T4-4Q": 4},
    "mig-backed": {"A100X-1-5C": 2, "A100X-2-10C": 1, "A100X-3-20C": 1, "H100XM-3-40C": 2},
}
NAMES = (*TYPES, "mig-containers", "passthrough")
CONSUMERS = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "consumers")
WITNESS = """[Service]
Type=oneshot
ExecStart=/bin/bash /srv/witness
[Install]
WantedBy=multi-user.target
"""


def state(node):
    return partitions.vgpus(node), partitions.mig_devices(node), partitions.drivers(node)


def hostdevs(name):
    """What the XML files name: UUIDs and PCI addresses."""
    found = set()
    for file in (CONSUMERS / "hosts" / name / "libvirt").glob("*.xml"):
        address = ElementTree.parse(file).find("source/address").attrib
        parts = [int(address.get(key, "0"), 16) for key in ("domain", "bus", "slot", "function")]
        found.add(address.get("uuid") or "{:04x}:{:02x}:{:02x}.{:x}".format(*parts))
    return found


@pytest.mark.parametrize("name", TYPES)
def test_the_declared_vgpus_exist_and_are_in_the_facts(name):
    node = Node(name)
    facts = plays.module(node, "gpu_facts")["ansible_facts"]["gpu"]
    told = [vgpu for gpu in facts["devices"] for vgpu in gpu["vgpu"]["devices"]]
    assert facts["workload"] == "vm-vgpu"
    assert Counter(vgpu["type"] for vgpu in told) == TYPES[name]
    assert set(TYPES[name]) < {kind["name"] for gpu in facts["devices"] for kind in gpu["vgpu"]["types"]}
    assert partitions.vgpus(node) == {
        (each["function"], each["uuid"] or "-", each["type"] if each["uuid"] else str(each["type_id"])) for each in told
    }
    assert partitions.all_functions_are_up(node)
    assert partitions.meets_the_validator(node) == (name != "vendor-vfio")


def test_whole_groups_are_passed_through_and_no_more():
    node = Node("passthrough")
    assert partitions.on_vfio(node) == {f"0000:{bus}:00.{function}" for bus in ("07", "0f") for function in "01"}
    assert partitions.drivers(node)["0000:48:00.0"] == "nvme"


def test_the_spec_and_slurm_get_the_mig_devices():
    node = Node("mig-containers")
    made = partitions.mig_devices(node)
    assert Counter(made.values()) == {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1, "3g.40gb": 2}
    assert checks.offered(node) == set(made)
    gres = (CONSUMERS / "hosts/mig-containers/gres.conf").read_text()
    assert Counter(word[5:] for word in gres.split() if word.startswith("Type=")) == Counter(made.values())


@pytest.mark.parametrize("name", NAMES)
def test_a_boot_brings_back_the_same_devices_before_libvirt_starts(name):
    node = Node(name)
    before = state(node)
    node.write(
        "/srv/witness", f"({partitions.LISTING}) >/run/vgpus; ls /dev/vfio >/run/groups; cp {checks.SPEC} /run; :"
    )
    node.write("/etc/systemd/system/libvirtd.service", WITNESS)
    node.run("systemctl enable libvirtd")
    node.reboot()
    assert state(node) == before
    assert node.run("systemctl is-active gpu-node").stdout == "active\n"
    assert {tuple(line.split()) for line in node.read("/run/vgpus").decode().splitlines()} == before[0]
    assert node.read("/run/groups").decode() == node.run("ls /dev/vfio", check=False).stdout
    if name == "mig-containers":
        assert node.read("/run/nvidia.yaml") == node.read(checks.SPEC)


@pytest.mark.parametrize("name", [*TYPES, "passthrough"])
def test_a_vm_can_take_what_the_xml_named_before_the_boot(name):
    node = Node(name)
    existing = {parent if uuid == "-" else uuid for parent, uuid, _kind in partitions.vgpus(node)}
    assert hostdevs(name) == (existing or {"0000:07:00.0", "0000:0f:00.0"})
    assert vms.start(node, min(hostdevs(name)))


def test_every_node_is_proved_after_the_boot_while_vms_run():
    containers = Node("mig-containers")
    before = len(containers.cuda_contexts())
    run = plays.play([Node(name) for name in NAMES], playbook="gpunode.provision.verify")
    assert run.steps.count("1 busy, 0 failed for virtual machines") == 5
    assert set(containers.cuda_contexts()[before:]) == set(partitions.mig_devices(containers))
