"""Choosing the fabric manager for a driver, among the names that vendors give it."""

from dataclasses import replace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import install as driver_install
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import nvlink
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import packages as driver_packages
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import Choice
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import daemons, pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import platforms
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Package
from ansible_collections.gpunode.provision.plugins.module_utils._steps.driver import ARGUMENTS

OFFERS = {
    "nvidia-open": ["620.70.08-1", "620.70.06-1", "580.178.04-1", "580.95.05-1"],
    "libnvidia-fmdrv1": ["620.70.06-1"],
    "nvidia-fabricmanager-direct": ["2.1.0.rel7-1", "2.0.0.rel106-1"],
    "nvidia-fabricmanager": ["620-1", "595.91.07-1", "580.178.04-1"],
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
    assert nvlink.require_fabric_manager(version, offered) == [spec]


@pytest.mark.parametrize("version", ["580.178", "580.14", "580.178.4"])
def test_a_near_version_will_not_do(version):
    with pytest.raises(GpuError, match=f"exactly version {version},"):
        nvlink.require_fabric_manager(version, offered)


@pytest.fixture
def for_image(monkeypatch, tmp_path):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(pci, "gpus", list)
    monkeypatch.setattr(daemons, "has_fabric_manager", lambda: False)
    monkeypatch.setattr(platforms, "this_node", lambda: platforms.Platform("debian", "13", "x86_64"))

    def specs(fabric, version, branches=(580,)):
        values = {name: spec.get("default") for name, spec in ARGUMENTS.items()}
        request = driver_install.Request.of(
            {**values, "machine_image": True, "machine_image_fabric": fabric}, check=True
        )
        return driver_packages.resolve(request.source(), Choice("open", branches, version), offered).specs

    return specs


@pytest.mark.parametrize("fabric", ["nvswitch", "nvlsm"])
def test_an_image_for_switches_gets_no_driver_without_its_fabric_manager(for_image, fabric):
    assert for_image(fabric, None) == ["nvidia-open=580.178.04-1", "nvidia-fabricmanager=580.178.04-1"]
    with pytest.raises(GpuError, match=r"exactly version 580\.95\.05,"):
        for_image(fabric, "580.95.05")


def test_an_image_for_no_switches_needs_none(for_image):
    assert for_image("none", "580.95.05") == ["nvidia-open=580.95.05-1"]


ON_620 = ["libnvidia-fmdrv1=620.70.06-1", "nvidia-fabricmanager-direct=2.0.0.rel106-1"]


def test_the_default_is_the_newest_driver_that_has_its_fabric_manager(for_image):
    assert for_image("nvswitch", None, (620, 580)) == ["nvidia-open=620.70.06-1", *ON_620]
    assert for_image("none", None, (620, 580)) == ["nvidia-open=620.70.08-1"]


def test_the_default_falls_back_to_580_where_620_has_no_fabric_manager(for_image, monkeypatch):
    monkeypatch.delitem(OFFERS, "nvidia-fabricmanager-direct")
    assert for_image("nvswitch", None, (620, 580))[0] == "nvidia-open=580.178.04-1"


def test_a_library_among_the_users_names_brings_its_daemon():
    daemon = replace(nvlink.FABRIC_MANAGER, chosen=("nvidia-fabricmanager-{branch}", "libnvidia-fmdrv1"))
    assert daemon.specs("620.70.06", offered) == ON_620
    assert daemon.specs("580.178.04", offered) == []


DIRECT = {"nvidia-fabricmanager-direct": "2.0.0.rel106-1", "libnvidia-fmdrv1": "620.70.06-1ubuntu1"}


@pytest.mark.parametrize(
    ("driver_version", "installed", "misfits"),
    [
        ("620.70.06", {**DIRECT, "nvidia-fabricmanager": "620-1"}, set()),
        ("620.70.08", DIRECT, set(DIRECT)),
        ("580.178.04", {**DIRECT, "nvidia-fabricmanager": "620-1"}, {*DIRECT, "nvidia-fabricmanager"}),
        (
            "620.70.06",
            {"libnvidia-fmdrv1": "620.70.06-1", "nvidia-fabricmanager": "580.142-1"},
            {"nvidia-fabricmanager"},
        ),
        # The runfile has the library.
        ("620.70.06", {"nvidia-fabricmanager-direct": "2.0.0.rel106-1"}, set()),
        (
            "580.142",
            {"nvidia-fabricmanager-570": "570.211.01-0ubuntu1", "nvidia-fabricmanager-580": "580.142-0"},
            set(),
        ),
    ],
)
def test_an_installed_fabric_manager_is_judged_by_the_package_with_the_drivers_version(
    driver_version, installed, misfits
):
    packages = {name: Package(name, version) for name, version in installed.items()}
    assert {each.name for each in nvlink.FABRIC_MANAGER.misfits(packages, driver_version)} == misfits
