"""Each kind of change takes the same path."""

import pytest
from harness import checks, partitions, plays, upgrades
from harness.slurm import Slurm
from harness.upgrades import NEW, NEXT_BRANCH, OLD, assert_serves, failure, hook_log, logging_hooks, upgrade

pytestmark = pytest.mark.extended

HALVES = [{"gpus": [0], "profiles": {"3g.20gb": 2}}]
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def test_a_board_with_switches_and_mig_gets_the_newest_of_its_branch_and_a_new_layout(bare, tmp_path):
    node, hooks = bare("debian13", "8xa100"), logging_hooks(tmp_path)
    plays.play(node, nvidia_driver_package_version=OLD, nvidia_mig_layout=HALVES)
    before, instances = checks.fingerprint(node), partitions.mig_devices(node)
    check = upgrade(node, "--check", **hooks)
    assert f"driver {OLD} changes to {NEW}" in check.text and check.changed
    assert checks.fingerprint(node) == before

    assert "8 proved" in upgrade(node, **hooks).text
    assert hook_log(node) == [f"drain {OLD} active", f"patch {OLD} inactive", f"return {NEW} active"]
    assert_serves(node, NEW)
    assert any("nvidia-fabricmanager" in line for line in upgrades.packages(node))
    assert partitions.mig_devices(node) == instances
    assert upgrade(node, nvidia_mig_layout=HALVES, **hooks).changed == 0
    assert hook_log(node) == []
    assert plays.play(node).changed == 0

    whole = {"nvidia_mig_layout": [{"gpus": [0], "profiles": {"7g.40gb": 1}}], **hooks}
    node.configure(mig_create_fails=1)
    assert "back in service" in failure(node, **whole)
    assert partitions.mig_devices(node) == instances
    assert set(instances) <= checks.offered(node)
    upgrade(node, **whole)
    node.reboot()
    assert list(partitions.mig_devices(node).values()) == ["7g.40gb"]
    assert_serves(node, NEW)


def test_another_branch_and_then_a_downgrade_to_the_other_flavour(ready):
    node = ready("ubuntu2404", nvidia_driver_package_version=OLD)
    upgrade(node, nvidia_driver_branch=595)
    assert_serves(node, NEXT_BRANCH)
    wish = {"nvidia_driver_package_version": NEW, "nvidia_driver_flavour": "proprietary"}
    upgrade(node, **wish)
    assert_serves(node, NEW)
    assert node.run("modinfo -F license nvidia").stdout == "NVIDIA\n"
    assert plays.play(node, **wish).changed == 0


def test_a_pending_reboot_needs_consent_and_new_parameters_need_only_a_reload(node):
    stay = {"nvidia_driver_package_version": OLD}
    boot = node.run(BOOT_ID).stdout
    node.run("touch /run/reboot-required")
    run = upgrade(node, nvidia_driver_module_params={"NVreg_RestrictProfilingToAdminUsers": 0}, **stay)
    assert "the module parameters change" in run.text and "gpu_allow_reboot=true" in run.text
    assert node.run(BOOT_ID).stdout == boot
    assert not plays.module(node, "gpu_driver", "--check")["reload_pending"]
    upgrade(node, gpu_allow_reboot=True, **stay)
    assert node.run(BOOT_ID).stdout != boot
    assert_serves(node, OLD)


def test_libraries_that_were_upgraded_behind_the_module_are_mended(node):
    names = " ".join(f"{line.split()[1]}={NEW}-1" for line in upgrades.packages(node))
    node.run(f"apt-get install --yes --allow-change-held-packages {names}")
    assert f"the loaded module is {OLD}" in upgrade(node).text
    assert_serves(node, NEW)


def test_a_slurm_job_defers_the_node_until_it_has_ended(node):
    slurm = Slurm(node, "gpu01")
    job = slurm.submit("until test -e /tmp/finish; do sleep 0.2; done")
    checks.eventually(lambda: slurm.job_state(job) == "RUNNING")
    assert "gpu02 not found" in failure(node, nvidia_upgrade_slurm_node="gpu02")
    upgrades.assert_finished(node)
    assert "was deferred" in failure(node, nvidia_upgrade_drain_timeout=1)
    assert slurm.job_state(job) == "RUNNING"
    assert "drain" not in slurm.state()
    assert_serves(node, OLD)
    node.run("touch /tmp/finish")
    upgrade(node)
    assert (slurm.job_state(job), slurm.state().rstrip("*")) == ("COMPLETED", "idle")
    assert_serves(node, NEW)
