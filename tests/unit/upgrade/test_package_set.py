"""The names of the packages that an upgrade changes to."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.nvlink import FABRIC_MANAGER
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.packages import Source
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import roots
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import managers
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import package_set


def successors(monkeypatch, source, version, installed, offers):
    packages = {name: Package(name, each) for name, each in installed.items()}
    monkeypatch.setattr(managers, "native", lambda: SimpleNamespace(installed=lambda: packages))
    return package_set._daemons(source, version, lambda name: offers.get(name, []))


def test_the_fabric_manager_moves_under_the_users_name_for_it(monkeypatch):
    source = Source(None, "nvidia", None, (), fabric_manager=replace(FABRIC_MANAGER, chosen=("our-fabric-{branch}",)))
    found = successors(monkeypatch, source, "580.2", {"our-fabric-570": "570.1-1"}, {"our-fabric-580": ["580.2-1"]})
    assert found == (["our-fabric-580=580.2-1"], {"our-fabric-570"})


IMEX = {
    "nvidia-imex": ["620-1", "580.178.04-1"],
    "nvidia-imex-direct": ["2.0.0.rel49-1"],
    "libnvidia-imex1": ["620.70.08-1", "620.70.06-1"],
}
ON_620 = {"nvidia-imex": "620-1", "nvidia-imex-direct": "2.0.0.rel49-1", "libnvidia-imex1": "620.70.06-1"}
NEWEST = ["libnvidia-imex1=620.70.08-1", "nvidia-imex-direct=2.0.0.rel49-1"]


@pytest.mark.parametrize(
    ("installed", "version", "specs", "going"),
    [
        ({"nvidia-imex-570": "570.172.08-1"}, "580.178.04", ["nvidia-imex=580.178.04-1"], {"nvidia-imex-570"}),
        ({"nvidia-imex": "580.178.04-1"}, "620.70.08", NEWEST, {"nvidia-imex"}),
        (ON_620, "620.70.08", NEWEST, set()),
        (ON_620, "580.178.04", ["nvidia-imex=580.178.04-1"], {"nvidia-imex-direct"}),
        ({"libnvidia-imex1": "620.70.06-1"}, "580.178.04", [], set()),
    ],
)
def test_imex_follows_the_driver_through_its_renames(monkeypatch, installed, version, specs, going):
    assert successors(monkeypatch, Source(None, "nvidia", None, ()), version, installed, IMEX) == (specs, going)


def test_imex_is_not_dropped_while_it_is_stopped(monkeypatch):
    with pytest.raises(GpuError, match=r"No repository offers IMEX for driver 620\.70\.06.* remove nvidia-imex"):
        successors(monkeypatch, Source(None, "nvidia", None, ()), "620.70.06", {"nvidia-imex": "580.178.04-1"}, {})


def test_an_adopted_driver_keeps_its_names_after_a_switch_that_was_cut_off(monkeypatch):
    installed = {"nvidia-dkms-580": Package("nvidia-dkms-580", "580.2-1")}
    monkeypatch.setattr(managers, "native", lambda: SimpleNamespace(installed=lambda: installed))
    monkeypatch.setattr(roots.DriverRoot, "library_version", "580.2")
    monkeypatch.setattr(package_set, "keeps_names", lambda _wanted: True)
    wanted = SimpleNamespace(packages_from=lambda _kernel: Source(None, "nvidia", None, ()))
    assert package_set.source_for(wanted, "570.1", "6.1").recipes[0].open == ("nvidia-dkms-{branch}",)
    installed.clear()
    with pytest.raises(GpuError, match="none of its packages is left"):
        package_set.source_for(wanted, "570.1", "6.1")
