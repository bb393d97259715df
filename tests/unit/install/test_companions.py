"""Choosing the fabric manager for a driver, among the names that vendors give it."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import daemons, pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.host.errors import NodeError
from ansible_collections.gpunode.provision.plugins.module_utils._node.install import driver, driver_packages, platforms
from ansible_collections.gpunode.provision.plugins.module_utils._node.install.selection import Choice
from ansible_collections.gpunode.provision.plugins.modules.gpu_driver import ARGUMENTS

OFFERS = {
    "nvidia-open": ["580.178.04-1", "580.95.05-1"],
    "nvidia-fabricmanager": ["595.91.07-1", "580.178.04-1"],
    "nvidia-fabricmanager-580": ["580.142-0ubuntu0.24.04.1"],
    "nvidia-fabric-manager": ["3:570.172.08-1"],
}


def offered(name):
    return OFFERS.get(name, [])


@pytest.mark.parametrize(
    ("version", "spec"),
    [
        ("580.178.04", "nvidia-fabricmanager=580.178.04-1"),
        ("580.142", "nvidia-fabricmanager-580=580.142-0ubuntu0.24.04.1"),
        ("570.172.08", "nvidia-fabric-manager=3:570.172.08-1"),
    ],
)
def test_the_version_decides_and_not_the_name(version, spec):
    assert driver_packages.require_fabric_manager(version, offered) == spec


@pytest.mark.parametrize("version", ["580.178", "580.14", "580.178.4"])
def test_a_near_version_will_not_do(version):
    with pytest.raises(NodeError, match=f"exactly version {version},"):
        driver_packages.require_fabric_manager(version, offered)


@pytest.fixture
def for_image(monkeypatch, tmp_path):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(pci, "gpus", list)
    monkeypatch.setattr(daemons, "has_fabric_manager", lambda: False)
    monkeypatch.setattr(platforms, "this_node", lambda: platforms.Platform("debian", "13", "x86_64"))

    def specs(fabric, version):
        values = {name: spec.get("default") for name, spec in ARGUMENTS.items()}
        request = driver.Request.of({**values, "machine_image": True, "machine_image_fabric": fabric}, check=True)
        return driver_packages.resolve(request.source(), Choice("open", (580,), version), offered).specs

    return specs


@pytest.mark.parametrize("fabric", ["nvswitch", "nvlsm"])
def test_an_image_for_switches_gets_no_driver_without_its_fabric_manager(for_image, fabric):
    assert for_image(fabric, None) == ["nvidia-open=580.178.04-1", "nvidia-fabricmanager=580.178.04-1"]
    with pytest.raises(NodeError, match=r"exactly version 580\.95\.05,"):
        for_image(fabric, "580.95.05")


def test_an_image_for_no_switches_needs_none(for_image):
    assert for_image("none", "580.95.05") == ["nvidia-open=580.95.05-1"]
