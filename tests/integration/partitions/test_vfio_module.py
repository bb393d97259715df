"""The vfio module, on a node that also runs containers. The tests share the node, and follow one another."""

import pytest
from harness import checks, partitions, plays
from integration.runtimes.by_hand import Modules
from lab import Node, vms

FIRST, SECOND, WITH_DISK = "0000:07:00.0", "0000:0f:00.0", "0000:47:00.0"
GROUP = {FIRST, "0000:07:00.1"}


@pytest.fixture(scope="module")
def modules():
    with Node.create("vfio-module", "debian13", "passthrough") as node:
        plays.play(node)
        yield Modules(node)


@pytest.fixture
def node(modules):
    return modules.node


def refused(modules, **arguments):
    before = partitions.drivers(modules.node), checks.fingerprint(modules.node)
    message = modules.fails("vfio", **arguments)
    assert (partitions.drivers(modules.node), checks.fingerprint(modules.node)) == before
    return message


def test_a_group_with_a_device_of_the_host_is_refused_even_with_consent(modules):
    message = refused(modules, gpus=[FIRST, WITH_DISK], allow_disruption=True)
    assert "the storage controller 0000:48:00.0" in message


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"iommu": "off-in-firmware"}, "IOMMU"), ({"boot_vga": FIRST}, "console"), ({"busy": [FIRST]}, "is in use by")],
    ids=["no-iommu", "console", "busy"],
)
def test_what_would_fail_or_harm_is_refused(modules, node, fault, words):
    node.configure(**fault)
    try:
        assert words in refused(modules, gpus=[FIRST])
    finally:
        node.configure(**dict.fromkeys(fault))


@pytest.mark.extended
def test_an_address_that_is_no_gpu_is_refused(modules):
    assert FIRST in refused(modules, gpus=["0000:48:00.0"])


@pytest.mark.extended
def test_one_gpu_leaves_the_host_and_the_others_still_serve_containers(modules, node):
    assert modules.succeeds("vfio", gpus=["07:00.0"], check_mode=True)["changed"]
    assert not partitions.on_vfio(node)
    modules.succeeds("vfio", gpus=["07:00.0"])
    others = {gpu["uuid"] for gpu in node.gpus[1:]}
    assert (partitions.on_vfio(node), checks.offered(node)) == (GROUP, others)
    node.run("systemctl is-active nvidia-persistenced")
    node.reboot()
    assert (partitions.on_vfio(node), checks.offered(node)) == (GROUP, others)
    run = plays.play(node, nvidia_vfio_gpus=[FIRST])
    assert run.changed == 0 and "2 proved, 0 busy, 0 failed" in run.text


@pytest.mark.extended
def test_a_gpu_goes_back_only_when_its_vm_has_stopped(modules, node):
    vms.start(node, FIRST)
    assert "qemu-system-x86" in refused(modules, gpus=[SECOND], exclusive=True, allow_disruption=True)
    vms.stop(node, FIRST)
    modules.succeeds("vfio", state="absent")
    assert partitions.drivers(node)["0000:07:00.1"] == "snd_hda_intel"
    assert checks.offered(node) == {gpu["uuid"] for gpu in node.gpus}
    node.run("test ! -e /etc/gpu-node/vfio.json")
