"""A node returns to service only on a driver that has passed, and gets no driver that was not wanted."""

import json
from functools import partial

import pytest
from harness import checks, kills, plays, upgrades
from harness.slurm import Slurm
from harness.upgrades import LOG, NEW, OLD, assert_serves, failure, hook, hook_log, logging_hooks, upgrade

pytestmark = pytest.mark.extended

LOADED = "$(cat /sys/module/nvidia/version)"
PARAMETERS = {"nvidia_driver_module_params": {"NVreg_RestrictProfilingToAdminUsers": 0}}


def test_after_failed_return_tasks_the_old_version_comes_back_under_the_drain(node, tmp_path):
    slurm = Slurm(node, "gpu01")
    note = f"{LOADED} $(sinfo -h -o %T | tr -d '*') >> {LOG}"
    hooks = {
        **hook(tmp_path, "drain", f"echo drain {note}"),
        **hook(tmp_path, "return", f"echo return {note}; test {LOADED} = {OLD}"),
    }
    assert f"stays out of service with driver {NEW}" in failure(node, **hooks)
    assert hook_log(node) == [f"drain {OLD} drained", f"return {NEW} drained"]
    drain_only = {"nvidia_upgrade_drain_tasks": hooks["nvidia_upgrade_drain_tasks"]}
    assert "nvidia_upgrade_return_tasks, and they have yet to pass" in failure(node, **drain_only)
    assert slurm.state().rstrip("*") == "drained"
    node.run("mv /srv/lab/cuda /srv/gone")
    assert "1 proved" in upgrade(node, nvidia_driver_package_version=OLD, **hooks).text
    assert hook_log(node) == [f"drain {NEW} drained", f"return {OLD} drained"]
    assert slurm.state().rstrip("*") == "idle"
    assert_serves(node, OLD)


def test_a_node_that_lost_its_downloads_falls_back_past_the_driver_that_was_never_returned(node, tmp_path):
    failure(node, **hook(tmp_path, "return", "false"))
    node.run("rm -r /var/lib/gpu-node-upgrade")
    node.configure(bad_drivers={upgrades.NEXT_BRANCH: "load"})
    text = failure(node, nvidia_driver_branch=595, **logging_hooks(tmp_path, ["return"]))
    assert f"back in service with what it had: driver {OLD}" in text
    assert hook_log(node) == [f"return {OLD} active"]
    assert_serves(node, OLD)


def test_verify_tasks_outlast_a_killed_controller_and_a_reboot_and_their_failure_rolls_back(node, tmp_path):
    hooks = {
        **logging_hooks(tmp_path, ["return"]),
        **hook(tmp_path, "verify", f"echo verify {LOADED} >> {LOG}; ! mkdir /once || sleep 60; false"),
    }
    kills.kill(partial(upgrade, node, **hooks), {"key": "verify.yml:1#1", "after": 5})
    assert hook_log(node) == [f"verify {NEW}"]
    node.reboot()
    assert "nvidia_upgrade_verify_tasks, and they have yet to pass" in failure(node)
    text = failure(node, **hooks)
    assert f"back in service with what it had: driver {OLD}. The task 'Hook verify" in text
    assert hook_log(node) == [f"verify {NEW}", f"return {OLD} active"]
    assert_serves(node, OLD)


def test_a_node_that_its_verify_tasks_reboot_is_proved_again(node, tmp_path):
    (tmp_path / "verify.yml").write_text(json.dumps([{"ansible.builtin.reboot": {}}]))
    assert upgrade(node, nvidia_upgrade_verify_tasks=str(tmp_path / "verify.yml")).steps.count("1 proved") == 2
    assert_serves(node, NEW)


def test_a_rollout_of_parameters_changes_no_version_however_it_is_finished(ready, tmp_path):
    done, left = fleet = [ready(nvidia_driver_package_version=OLD) for _node in range(2)]
    upgrade(done, **PARAMETERS)
    left.run("mv /usr/bin/python3 /usr/bin/away")
    assert "It is not taken" in failure(fleet, **PARAMETERS)
    left.run("mv /usr/bin/away /usr/bin/python3")
    assert "The return tasks failed" in failure(fleet, **PARAMETERS, **hook(tmp_path, "return", "false"))
    assert f"Driver {NEW} is on offer" in upgrade(fleet, **PARAMETERS, nvidia_upgrade_return_tasks="").text
    for node in fleet:
        assert_serves(node, OLD)
    assert upgrade(fleet, "--check", **PARAMETERS).steps.count(f"driver {OLD} changes to {NEW}") == 2


def test_an_upgrade_with_no_variables_keeps_what_site_set(bare):
    node = bare()
    settings = {"nvidia_driver_pin": False, "nvidia_cdi_name_strategies": ["uuid"], **PARAMETERS}
    plays.play(node, nvidia_driver_package_version=OLD, **settings)
    names = checks.offered(node)
    upgrade(node)
    assert upgrades.loaded(node) == NEW
    assert {line.split()[0] for line in upgrades.packages(node)} == {"ii"}
    assert checks.offered(node) == names
    assert plays.play(node, **settings).changed == 0
