"""The names of the packages that an upgrade changes to."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import roots
from ansible_collections.gpunode.provision.plugins.module_utils._node.host.errors import NodeError
from ansible_collections.gpunode.provision.plugins.module_utils._node.install import managers
from ansible_collections.gpunode.provision.plugins.module_utils._node.install.driver_packages import Resolved, Source
from ansible_collections.gpunode.provision.plugins.module_utils._node.install.packages import Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import package_set


def test_the_fabric_manager_moves_under_the_users_name_for_it():
    source = Source(None, "nvidia", None, (), fabric_managers=("our-nvidia-fabric-{branch}",))
    had, found = [Package("our-nvidia-fabric-570", "570.1-1")], Resolved("580.2", [], False, None)
    carried = package_set._carried(had, found, False, source, lambda name: ["580.2-1"] * name.startswith("our"))
    assert list(carried) == ["our-nvidia-fabric-580=580.2-1"]


def test_an_adopted_driver_keeps_its_names_after_a_switch_that_was_cut_off(monkeypatch):
    installed = {"nvidia-dkms-580": Package("nvidia-dkms-580", "580.2-1")}
    monkeypatch.setattr(managers, "native", lambda: SimpleNamespace(installed=lambda: installed))
    monkeypatch.setattr(roots.DriverRoot, "library_version", "580.2")
    monkeypatch.setattr(package_set, "keeps_names", lambda _wanted: True)
    wanted = SimpleNamespace(packages_from=lambda _kernel: Source(None, "nvidia", None, ()))
    assert package_set.source_for(wanted, "570.1", "6.1").recipes[0].open == ("nvidia-dkms-{branch}",)
    installed.clear()
    with pytest.raises(NodeError, match="none of its packages is left"):
        package_set.source_for(wanted, "570.1", "6.1")
