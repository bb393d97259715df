"""The state that `site` leaves, and that a reboot brings back."""

import pytest
from harness import checks, plays
from harness.upgrades import DEFAULT, NEW
from lab import Node

testinfra_hosts = ["ansible://gpu_nodes?force_ansible=True"]

METAPACKAGES = {
    "debian12": "cuda-drivers",
    "debian13": "nvidia-open",
    "ubuntu2204": "nvidia-open",
    "ubuntu2404": "nvidia-open",
}


@pytest.fixture
def node(host):
    return Node(host.backend.get_hostname())


def test_the_driver_suits_the_gpus_and_is_pinned(host, node):
    # The V100 of debian12 needs branch 580.
    assert host.package(METAPACKAGES[node.name]).version.startswith(NEW if node.name == "debian12" else DEFAULT)
    assert {METAPACKAGES[node.name], "nvidia-container-toolkit-base"} <= set(
        host.check_output("apt-mark showhold").split()
    )
    assert ("Open Kernel Module" in host.file("/proc/driver/nvidia/version").content_string) == (
        node.name != "debian12"
    )


def test_a_node_with_switches_has_its_fabric_manager_held(host, node):
    held = {name for name in host.check_output("apt-mark showhold").split() if "fabric" in name or "fmdrv" in name}
    assert held == ({"nvidia-fabricmanager-direct", "libnvidia-fmdrv1"} if node.name == "debian13" else set())


def test_the_units_are_enabled_and_no_runtime_requires_them(host):
    units = "gpu-node-modules gpu-node gpu-node-refresh.path nvidia-persistenced"
    assert host.check_output(f"systemctl is-enabled {units}").split() == ["enabled"] * 4
    assert "gpu-node" in host.check_output("systemctl show -P After containerd")
    assert "gpu-node" not in host.check_output("systemctl show -p Requires,Wants,BindsTo containerd")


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
