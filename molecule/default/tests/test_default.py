"""The state that `site` leaves, and that a reboot brings back."""

import pytest
from harness import checks, plays
from harness.upgrades import DEFAULT, NEW
from lab import Node

METAPACKAGES = {
    "debian12": "cuda-drivers",
    "debian13": "nvidia-open",
    "ubuntu2204": "nvidia-open",
    "ubuntu2404": "nvidia-open",
}


@pytest.fixture(params=METAPACKAGES)
def node(request):
    return Node(request.param)


def held(node):
    return set(node.run("apt-mark showhold").stdout.split())


def test_the_driver_suits_the_gpus_and_is_pinned(node):
    # The V100 of debian12 needs branch 580.
    installed = node.run(f"dpkg-query -Wf '${{db:Status-Status}} ${{Version}}' {METAPACKAGES[node.name]}").stdout
    assert installed.startswith(f"installed {NEW if node.name == 'debian12' else DEFAULT}")
    assert {METAPACKAGES[node.name], "nvidia-container-toolkit-base"} <= held(node)
    assert ("Open Kernel Module" in node.run("cat /proc/driver/nvidia/version").stdout) == (node.name != "debian12")


def test_a_node_with_switches_has_its_fabric_manager_held(node):
    fabric = {name for name in held(node) if "fabric" in name or "fmdrv" in name}
    assert fabric == ({"nvidia-fabricmanager-direct", "libnvidia-fmdrv1"} if node.name == "debian13" else set())


def test_the_units_are_enabled_and_no_runtime_requires_them(node):
    units = "gpu-node-modules gpu-node gpu-node-refresh.path nvidia-persistenced"
    assert node.run(f"systemctl is-enabled {units}").stdout.split() == ["enabled"] * 4
    assert "gpu-node" in node.run("systemctl show -P After containerd").stdout
    assert "gpu-node" not in node.run("systemctl show -p Requires,Wants,BindsTo containerd").stdout


def test_containers_get_their_gpus_after_a_reboot(node):
    checks.install_boot_witness(node)
    node.reboot()
    checks.assert_spec_was_right_before_containerd(node)
    before = len(node.cuda_contexts())
    run = plays.play(node, playbook="gpunode.provision.verify")
    assert f"{len(node.gpus)} proved, 0 busy, 0 failed" in run.text
    assert set(node.cuda_contexts()[before:]) == checks.offered(node)


def test_the_nodes_python_has_no_shortcuts(node):
    assert "lab_shortcuts" not in node.run("python3 -c 'import sys; print(*sys.modules)'").stdout.split()
