"""The names of the packages that an upgrade changes to."""

from ansible_collections.gpunode.provision.plugins.module_utils._node.install.driver_packages import Resolved, Source
from ansible_collections.gpunode.provision.plugins.module_utils._node.install.packages import Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import package_set


def test_the_fabric_manager_moves_under_the_users_name_for_it():
    source = Source(None, "nvidia", None, (), fabric_managers=("our-nvidia-fabric-{branch}",))
    had, found = [Package("our-nvidia-fabric-570", "570.1-1")], Resolved("580.2", [], False, None)
    carried = package_set._carried(had, found, False, source, lambda name: ["580.2-1"] * name.startswith("our"))
    assert list(carried) == ["our-nvidia-fabric-580=580.2-1"]
