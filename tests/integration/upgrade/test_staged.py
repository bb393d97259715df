"""A staged rollout: the inventory names a newer driver than a node has."""

import pytest
from harness import checks, plays, upgrades
from harness.upgrades import NEW, OLD, assert_serves, upgrade
from integration.provision.driver_rig import Driver
from integration.provision.test_driver_sources import runfile


@pytest.mark.covers("rule 6")
def test_site_does_its_other_work_and_leaves_the_newer_driver_to_upgrade(node):
    node.run("apt-mark unhold libcuda1; systemctl disable --now nvidia-persistenced")
    run = plays.play(node, nvidia_driver_version=NEW)
    assert f"The upgrade to the open driver {NEW} is pending" in run.text and upgrades.PLAYBOOK in run.text
    assert_serves(node, OLD)
    assert f"Pin: version {OLD}-*" in node.read("/etc/apt/preferences.d/gpu-node-driver").decode()
    assert plays.play(node, nvidia_driver_version=NEW).changed == 0

    before = checks.fingerprint(node)
    ticket = upgrade(node, "--check", "--diff", nvidia_driver_version=NEW).text
    assert checks.fingerprint(node) ^ before == set()
    lines = (f"driver from {OLD} to {NEW}", "libcuda1", "stop nvidia-persistenced.service", "with no reboot")
    assert [line for line in lines if line not in ticket] == []

    upgrade(node, nvidia_driver_version=NEW)
    assert_serves(node, NEW)
    result = Driver(node).apply(version=NEW)
    assert (result["version"], result["pending"], result["changed"]) == (NEW, [], False)


@pytest.mark.extended
def test_a_newer_runfile_is_pending_and_an_older_one_is_refused(bare):
    node = bare()
    driver = Driver(node)
    assert driver.apply(**runfile(node, OLD))["driver_changed"]
    result = driver.apply(**runfile(node, NEW), version=NEW)
    assert (result["version"], result["changed"], result["driver_changed"]) == (OLD, False, False)
    assert NEW in result["pending"][0] and "nvidia_upgrade_rollback_src" in result["pending"][0]
    assert "name the new file in nvidia_driver_runfile_src" in driver.refuses(version=NEW)
    assert "Set only one of the two" in driver.refuses(**runfile(node, NEW), branch="595")
    driver.uninstall()
    driver.apply(**runfile(node, NEW))
    assert f"the file is version {OLD}" in driver.refuses(**runfile(node, OLD))
