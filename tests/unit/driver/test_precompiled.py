"""Ubuntu's precompiled modules, whose package has the kernel's version and fits one driver."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import packages as driver_packages
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import Choice
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import managers, recipes

KERNEL = "6.8.0-79-generic"
MODULES = f"linux-modules-nvidia-580-server-open-{KERNEL}"
RECIPES = recipes.RECIPES["ubuntu", "distribution"]
SOURCE = driver_packages.Source(None, "distribution", None, RECIPES, kernel=KERNEL, has_switches=False)
DRIVERS = ["580.178.04-0ubuntu1", "580.142-0ubuntu1", "580.95.05-0ubuntu1"]
BUILT_FOR = {"6.8.0-79.79+1": DRIVERS[1], "6.8.0-79.79": DRIVERS[2]}


def offered(name):
    return list(BUILT_FOR) if name == MODULES else DRIVERS


@pytest.fixture(autouse=True)
def manager(monkeypatch):
    def can_install(specs):
        driver, modules = (spec.partition("=")[2] for spec in specs[:2])
        return BUILT_FOR[modules] == driver

    fake = SimpleNamespace(can_install=can_install, available=offered, update=lambda: None)
    monkeypatch.setattr(managers, "native", lambda: fake)


@pytest.mark.parametrize(
    ("asked", "version", "modules"), [(None, "580.142", "6.8.0-79.79+1"), ("580.95.05", "580.95.05", "6.8.0-79.79")]
)
def test_the_newest_driver_that_has_modules_is_taken_with_them(asked, version, modules):
    found = driver_packages.resolve(SOURCE, Choice("open", (580,), asked), offered, solving=True)
    assert (found.version, found.precompiled, found.specs[1]) == (version, True, f"{MODULES}={modules}")


def test_a_version_without_modules_is_not_built_unasked():
    def refuse():
        raise Refused("no trusted key")

    with pytest.raises(GpuError, match="no trusted key"):
        driver_packages.plan_install(SOURCE, Choice("open", (580,), "580.178.04"), refuse)
