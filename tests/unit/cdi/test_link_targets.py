"""A device plugin's pod must be able to follow the links among the driver's programs."""

import pytest
import yaml
from harness.simulation import Simulation

REAL, CHOICE = "/usr/lib/nvidia/current/nvidia-smi", "/etc/alternatives/nvidia--nvidia-smi"
AS_ON_DEBIAN = f"""
set -e; mkdir -p /usr/lib/nvidia/current; cp /usr/bin/nvidia-smi {REAL}
ln -s {REAL} {CHOICE}; rm /usr/bin/nvidia-smi; ln -s {CHOICE} /usr/bin/nvidia-smi
"""


@pytest.mark.parametrize("generator", ["native", "nvidia-ctk"])
def test_a_program_behind_an_alternative_is_also_where_its_link_points(generator):
    def places():
        assert not node.module("cdi_spec", generator=generator)["failed"]
        mounts = yaml.safe_load(node.read("/var/run/cdi/nvidia.yaml"))["containerEdits"]["mounts"]
        return sorted(mount["containerPath"] for mount in mounts if mount["hostPath"] == "/usr/bin/nvidia-smi")

    with Simulation("ubuntu-t4", "--toolkit") as node:
        assert places() == ["/usr/bin/nvidia-smi"]
        node.run(AS_ON_DEBIAN)
        assert places() == [CHOICE, "/usr/bin/nvidia-smi"]
        assert node.module("cdi_info")["problems"] == []
