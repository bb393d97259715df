"""A vGPU host with NVSwitches, whose guests can compute only beside a fabric manager in its vGPU mode."""

import json

import pytest
from harness import partitions
from integration.runtimes.by_hand import Modules
from lab import Node, hardware
from lab.packages import vgpu

pytestmark = pytest.mark.extended

UNIT = "nvidia-fabricmanager.service"
CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
WHOLE, SLICES = [{"types": {"A100X-40C": 1}}], [{"types": {"A100X-3-20C": 2}}]


@pytest.fixture(scope="module")
def modules():
    board = hardware.load("8xa100")
    with Node.create("vgpu-fabric", "debian13", {**board, "gpus": board["gpus"][:1]}) as node:
        modules = Modules(node)
        modules.succeeds("vgpu_manager", src=vgpu.DEB, checksum=node.run(f"sha256sum {vgpu.DEB}").stdout[:64])
        yield modules


def run_fabric_manager(node, mode, config=CONFIG):
    node.write(config, f"# FABRIC_MODE=2 is for vGPU\nFABRIC_MODE={mode}\nFABRIC_MODE_RESTART=0\n")
    # The link gives the process the real one's name.
    node.run("ln -sf /usr/lib/lab/run /srv/nv-fabricmanager")
    start = f"/srv/nv-fabricmanager nv-fabricmanager {vgpu.VERSION} -c {config}"
    node.write(f"/etc/systemd/system/{UNIT}", f"[Service]\nType=notify\nExecStart={start}\n")
    node.run(f"systemctl daemon-reload && systemctl restart {UNIT}")


def findings(modules):
    return json.dumps(modules.run("gpu_doctor"))


def test_vgpus_are_refused_until_the_fabric_manager_runs_in_its_vgpu_mode(modules):
    node = modules.node
    for layout in (WHOLE, SLICES):
        assert "the fabric manager does not run" in modules.fails("vgpu", layout=layout)
    assert "FABRIC_MODE=2" in modules.fails("vgpu", layout=WHOLE, check_mode=True, after_switch=True)
    assert not partitions.all_functions_are_up(node)
    modules.succeeds("vgpu", layout=[{"types": {}}])
    node.write("/etc/gpu-node/workload.json", json.dumps({"format": 1, "workload": "vm-vgpu"}))
    assert "the fabric manager does not run" in modules.fails("gpu_verify", require_vgpus=False)

    run_fabric_manager(node, 0)
    assert "has FABRIC_MODE=0" in modules.fails("vgpu", layout=WHOLE)
    assert "vgpu-fabric-mode" in findings(modules) and not partitions.vgpus(node)

    run_fabric_manager(node, 2, "/etc/fabricmanager.cfg")
    modules.succeeds("vgpu", layout=SLICES)
    assert "fabric partition" not in modules.succeeds("gpu_verify")["warned"]
    modules.succeeds("vgpu", layout=WHOLE)
    assert "fabric partition" in modules.succeeds("gpu_verify")["warned"]
    assert "vgpu-fabric-mode" not in findings(modules)

    run_fabric_manager(node, 0)
    assert "has FABRIC_MODE=0" in modules.fails("gpu_verify")
