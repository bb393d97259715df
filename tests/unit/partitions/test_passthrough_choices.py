"""Which GPUs and NVSwitches the vfio module would bind.

tests/integration/partitions/test_nvswitch_passthrough.py binds them.
"""

import json

import pytest
from harness.simulation import Simulation, node_fixture
from lab import hardware

FIRST, SECOND = "0000:07:00.0", "0000:0f:00.0"
BOARD = hardware.load("8xa100")


@pytest.fixture(scope="module")
def board():
    with Simulation({**node_fixture("ubuntu-t4"), "hardware": {**BOARD, "gpus": BOARD["gpus"][:2]}}) as node:
        yield node


@pytest.fixture
def node(board):
    board.run("rm -f /etc/gpu-node/vfio.json /etc/gpu-node/workload.json")
    return board


def planned(node, **arguments):
    return node.module("vfio", check_mode=True, exclusive=True, allow_transient=True, **arguments)


def test_every_gpu_is_the_default_and_takes_the_switches_along(node):
    assert (
        f"bind {', '.join([FIRST, *BOARD['nvswitches'], SECOND])} to VFIO" in planned(node, default_all=True)["changes"]
    )


def record_one_gpu(node):
    node.write("/etc/gpu-node/vfio.json", json.dumps({"format": 1, "gpus": {SECOND: {SECOND: "10de:20b0"}}}))


def test_gpus_that_were_chosen_earlier_stay_the_only_ones(node):
    record_one_gpu(node)
    assert f"bind {SECOND} to VFIO" in planned(node)["changes"]
    node.write("/etc/gpu-node/workload.json", json.dumps({"format": 1, "workload": "vm-passthrough"}))
    assert f"bind {SECOND} to VFIO" in planned(node, default_all=True)["changes"]


def test_a_switch_to_passthrough_takes_every_gpu_even_if_it_was_cut_off(node):
    record_one_gpu(node)
    both = f"bind {FIRST}, {SECOND} to VFIO"
    assert both in planned(node, default_all=True)["changes"]
    for asked in ("vm-passthrough", "auto"):
        assert node.module("_gpu_workload", workload=asked)["workload"] == "vm-passthrough"
        changes = planned(node, default_all=asked != "auto")["changes"]
        assert both in changes and "write /etc/gpu-node/workload.json" in changes


def test_a_switch_with_a_list_of_gpus_keeps_to_it(node):
    record_one_gpu(node)
    assert node.module("_gpu_workload", workload="vm-passthrough", keep_passed_through=[SECOND])["changed"]
    assert f"bind {SECOND} to VFIO" in planned(node, default_all=True)["changes"]


def test_switches_stay_with_the_host_only_on_request(node):
    assert "nvidia_vfio_leave_nvswitches" in planned(node, gpus=[FIRST])["msg"]
    assert f"bind {FIRST} to VFIO" in planned(node, gpus=[FIRST], leave_nvswitches=True)["changes"]


def test_bindings_that_no_boot_would_repeat_are_refused(node):
    assert "systemd is not running" in node.module("vfio", gpus=["all"])["msg"]
