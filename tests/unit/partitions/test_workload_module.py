"""The gpu_workload module on a simulated node.

tests/integration/partitions/test_switching.py has the switches themselves.
"""

from harness.simulation import Simulation, node_fixture


def test_forgetting_a_gpu_is_no_switch_and_a_switch_must_leave_the_host_a_gpu():
    with Simulation(node_fixture("ubuntu-t4")) as node:
        kept = node.module("_gpu_workload", forget_gpus=["0000:ff:00.0"])
        assert (kept["workload"], kept["switching"], kept["changed"]) == ("container", False, False)
        refused = node.module("_gpu_workload", check_mode=True, workload="vm-vgpu", keep_passed_through=["all"])
        assert "names every GPU" in refused["msg"]
