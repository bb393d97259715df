"""The real probe on the simulated driver, with no container."""

import pytest
from harness.simulation import Simulation, node_fixture


@pytest.mark.parametrize("state", ["stalled", "lost"])
def test_a_sick_gpu_fails_alone(state):
    described = node_fixture("rhel-2xl40s")
    described["gpus"][0]["state"] = state
    with Simulation(described) as node:
        result = node.module("gpu_verify", runtimes=["none"], timeout=8)
    assert result["failed"] and [gpu["status"] for gpu in result["gpus"]] == ["failed", "proved"], result
