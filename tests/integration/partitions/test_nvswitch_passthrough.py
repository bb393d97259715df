"""Passthrough on a board with NVSwitches."""

import pytest
from harness import partitions, plays
from integration.runtimes.by_hand import Modules
from lab import Node, hardware

pytestmark = pytest.mark.extended

FIRST, SECOND = "0000:07:00.0", "0000:0f:00.0"


def test_the_switches_go_with_every_gpu_and_a_chosen_gpu_stays_the_only_one():
    board = hardware.load("8xa100")
    everything = {FIRST, SECOND, *board["nvswitches"]}
    with Node.create("hgx-vfio", "debian13", {**board, "gpus": board["gpus"][:2]}) as node:
        modules = Modules(node)
        assert "NVSwitches" not in plays.play(node, gpu_workload="vm-passthrough").text
        node.reboot()
        assert partitions.on_vfio(node) == everything
        assert "error 802" in modules.fails("vfio", gpus=[FIRST], exclusive=True)

        modules.succeeds("vfio", gpus=[FIRST], exclusive=True, leave_nvswitches=True)
        assert plays.play(node, gpu_workload="vm-passthrough").changed == 0
        node.run("gpu-node apply")
        assert partitions.on_vfio(node) == {FIRST}

        modules.succeeds("vfio", gpus=["all"])
        assert partitions.on_vfio(node) == {FIRST, SECOND}
        modules.succeeds("vfio", leave_nvswitches=False)
        assert partitions.on_vfio(node) == everything
        modules.succeeds("vfio", state="absent")
        assert not partitions.on_vfio(node)
