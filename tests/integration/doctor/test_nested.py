"""A node that is a container with two of its host's four GPUs, whose minors are not their indexes."""

import pytest
from harness import checks, plays
from harness.simulated_node import every_finding, ids, told
from integration.runtimes.by_hand import Modules
from lab import hardware, nested

BOARD = {"gpus": [hardware.gpu("t4", index, minor) for index, minor in enumerate((2, 3, 0, 1))]}
LENT = BOARD["gpus"][1:3]
DRIVER = "cat /proc/modules; dpkg-query -W | grep -E 'nvidia-(open|kernel|persist)|libcuda'; ls /dev/nvidia[0-9]*"


@pytest.fixture(scope="module")
def provisioned():
    with nested.create("nested", BOARD, [gpu["minor"] for gpu in LENT]) as node:
        before = node.run(DRIVER).stdout
        assert "2 proved" in plays.play(node).text
        assert node.run(DRIVER).stdout == before
        yield node


@pytest.fixture
def node(provisioned):
    provisioned.run("systemctl stop gpu-node-refresh.path gpu-node-refresh.service")
    yield provisioned
    provisioned.reboot()


def gpu_nodes(node):
    devices = (each for each in checks.spec_of(node)["devices"] if each["name"].startswith("GPU-"))
    return {each["name"]: [given["path"] for given in each["containerEdits"]["deviceNodes"]] for each in devices}


def test_the_spec_has_the_lent_gpus_by_their_minors_also_after_a_restart(provisioned):
    for _boot in range(2):
        assert gpu_nodes(provisioned) == {gpu["uuid"]: [f"/dev/nvidia{gpu['minor']}"] for gpu in LENT}
        diagnosis = Modules(provisioned).succeeds("gpu_doctor", facts=True)
        assert diagnosis["healthy"] and not ids(diagnosis, "warning"), told(diagnosis)
        assert diagnosis["gpu"]["nested"] and len(diagnosis["gpu"]["devices"]) == 2
        provisioned.reboot()
    assert plays.play(provisioned).changed == 0


def test_the_hosts_gpus_are_not_divided_or_handed_on(provisioned):
    assert "This node is a container" in Modules(provisioned).fails("_gpu_workload", workload="vm-passthrough")


@pytest.mark.extended
def test_a_spec_that_names_a_forbidden_gpu_is_found_and_mended(node):
    node.run(
        f"mknod -m 666 /dev/nvidia1 c 195 1 2>/dev/null || true; sed -i 's,/dev/nvidia3,/dev/nvidia1,' {checks.SPEC}"
    )
    diagnosis = Modules(node).succeeds("gpu_doctor")
    assert ids(diagnosis)[0] == "cdi-device-denied", told(diagnosis)
    assert "/dev/nvidia1, which may not be opened" in told(diagnosis)
    assert "2 proved" in plays.play(node).text
    assert Modules(node).succeeds("gpu_doctor")["healthy"]


@pytest.mark.extended
def test_a_node_without_python_gets_it_from_apt(node):
    """The lab's own programs need Python, so it is only put aside, and a stand-in for apt-get brings it back."""
    node.run("mkdir /run/aside; mv /usr/bin/python3* /run/aside")
    script = '#!/bin/sh\ncase "$*" in *install*--yes*python3) mv /run/aside/* /usr/bin; rm $0;; esac\n'
    node.write("/usr/local/bin/apt-get", script, 0o755)
    assert "A real run installs one" in plays.play(node, "--check", ansible_python_interpreter="auto_silent").text
    assert "2 proved" in plays.play(node, ansible_python_interpreter="auto_silent").text


def test_a_device_node_that_was_named_by_index_is_named(node):
    node.run("mv /dev/nvidia3 /dev/nvidia1")
    diagnosis = Modules(node).succeeds("gpu_doctor")
    assert ids(diagnosis)[0] == "device-node-wrong", told(diagnosis)
    evidence = " ".join(diagnosis["findings"][0]["evidence"])
    assert f"{LENT[0]['pci_address']}: /proc names /dev/nvidia3, which is missing" in evidence
    assert "/proc names /dev/nvidia1, which is another device" in evidence


def test_a_cgroup_that_allows_no_gpu_is_named(node):
    modules = Modules(node)
    command = "systemd-run --pipe --quiet -p DevicePolicy=closed -p 'DeviceAllow=/dev/nvidiactl rw' gpu-node doctor"
    said = node.run(command, check=False).stdout
    assert said.startswith("ERROR nested-no-gpu") and "/dev/nvidia3, which may not be opened" in said, said
    node.run("rm /dev/nvidia[0-9]")
    assert "nested-no-gpu" in [each["id"] for each in every_finding(modules.succeeds("gpu_doctor"))]
    assert "can open none of its host's GPUs" in plays.play(node, check=False).text
