"""One GPU that hangs stops a play at the first look, and soon after the others have answered."""

import sys

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import agent
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import kmod, nvml
from ansible_collections.gpunode.provision.plugins.module_utils._steps import cdi
from harness.simulation import Simulation, bundle, node_fixture

SNAPSHOT = """
import sys, time
sys.path.insert(0, sys.argv[1])
from gpu_node._node.gpu import nvml, roots
nvml.STRAGGLER_SECONDS, started = 0.5, time.monotonic()
found = nvml.snapshot(roots.find(None))
print(len(found.gpus), found.hung, time.monotonic() - started < nvml.TIMEOUT - 5)
"""


def test_the_last_gpu_is_not_given_the_whole_time_limit():
    described = node_fixture("rhel-2xl40s")
    described["gpus"][1]["state"] = "hung"
    with Simulation(described) as node:
        node.write(node.folder / "gpu-node", bundle())
        node.write(node.folder / "look.py", SNAPSHOT)
        assert node.run(f"{sys.executable} {node.folder}/look.py {node.folder}/gpu-node").stdout == "1 True True\n"


@pytest.mark.parametrize("check", [True, False])
def test_a_play_stops_at_its_first_look(monkeypatch, check):
    hung = nvml.Snapshot("580.82.07", error="NVML did not answer within 15 s.", hung=True)
    monkeypatch.setattr(nvml, "snapshot", lambda _root: hung)
    monkeypatch.setattr(kmod, "plan_load", agent.Plan)
    monkeypatch.setattr(agent, "_refuse_the_impossible", lambda _request: None)
    values = {name: spec.get("default") for name, spec in cdi.ARGUMENTS.items()}
    with pytest.raises(GpuError, match=r"did not answer within 15 s\. .*Reset the GPU or reboot"):
        agent.plan(agent.Request.of({**values, "bundle": bundle()}), check=check)
