"""Container-Optimized OS wipes a set-up at its next boot, so making one takes consent."""

import pytest
from harness.simulation import Simulation, node_fixture

LAYOUT = [{"gpus": "all", "profiles": {"7g.40gb": 1}}]


@pytest.mark.parametrize(("module", "arguments"), [("_gpu_node", {}), ("gpu_toolkit", {}), ("mig", {"layout": LAYOUT})])
def test_it_is_refused_without_consent_and_points_to_the_playbook_that_lasts(module, arguments):
    with Simulation(node_fixture("mig-mixed"), own_processes=True) as node:
        node.write("/etc/os-release", "ID=cos\n")
        refused = node.module(module, check_mode=True, **arguments)
        allowed = node.module(module, check_mode=True, allow_transient=True, **arguments)
    assert refused["failed"] and "gke_cos playbook" in refused["msg"] and "gpu_allow_transient" in refused["msg"]
    assert "gpu_allow_transient" not in allowed.get("msg", "")
