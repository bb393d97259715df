"""A node is left untouched, or goes back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import checks, plays, upgrades
from harness.upgrades import NEW, OLD, assert_serves, failure, hook, hook_log, logging_hooks, upgrade

pytestmark = pytest.mark.extended

REPOSITORY = "/srv/lab/cuda"
HOLD = "systemd-run --unit=trainer python3 -c 'import os, signal; os.open(\"/dev/nvidia0\", os.O_PATH); signal.pause()'"


def test_without_the_new_or_the_old_packages_nothing_is_drained(node, tmp_path):
    hooks, before = logging_hooks(tmp_path), upgrades.packages(node)
    assert "580.1" in failure(node, nvidia_driver_package_version="580.999", **hooks)
    node.run(f"apt-get clean; find {REPOSITORY} -name 'libcuda1_{OLD}*' -delete")
    assert "cannot be kept for a rollback" in failure(node, **hooks)
    assert (hook_log(node), upgrades.packages(node)) == ([], before)
    assert_serves(node, OLD)

    node.configure(bad_drivers={NEW: "load"})
    assert "stays out of service" in failure(node, nvidia_upgrade_require_rollback=False, **hooks)
    assert [line.split()[0] for line in hook_log(node)] == ["drain", "patch", "drain"]
    assert "Run the upgrade playbook" in plays.play(node, check=False).text
    node.configure(bad_drivers=None)
    upgrade(node, **hooks)
    assert_serves(node, NEW)


def test_a_failed_build_is_rolled_back_with_no_repository(node, tmp_path):
    before = upgrades.packages(node)
    fails = f'#!/bin/sh\ncase "$*" in *{NEW}*) echo "nv.c:1:1: error: no such struct" >&2; exit 10;; esac\n'
    real = node.run("command -v dkms").stdout.strip()
    node.run(f"mv {real} /usr/lib/real-dkms")
    node.write(real, f'{fails}exec /usr/lib/real-dkms "$@"\n', 0o755)
    text = failure(node, **hook(tmp_path, "patch", f"mv {REPOSITORY} /srv/gone"))
    assert f"back in service with what it had: driver {OLD}" in text
    assert upgrades.packages(node) == before
    assert_serves(node, OLD)


def test_patch_tasks_that_move_the_driver_and_then_fail_are_undone_and_keep_their_secret(node, tmp_path):
    names = " ".join(f"{line.split()[1]}={NEW}-1" for line in upgrades.packages(node))
    tasks = [
        {"ansible.builtin.command": f"apt-get install --yes --allow-change-held-packages {names}"},
        {"ansible.builtin.fail": {"msg": "{{ 'hunter' ~ 2 }}"}, "no_log": True},
    ]
    (tmp_path / "patch.yml").write_text(json.dumps(tasks))
    text = failure(node, nvidia_upgrade_patch_tasks=str(tmp_path / "patch.yml"))
    assert "hunter2" not in text.partition("Say that the upgrade failed")[2]
    assert "failed. no_log hides why." in text
    assert_serves(node, OLD)


def test_a_holder_is_named_and_never_killed(node, tmp_path):
    node.run(HOLD)
    assert "of trainer.service" in failure(node)
    text = failure(node, **logging_hooks(tmp_path))
    assert "of trainer.service" in text and "back in service" in text
    assert hook_log(node) == [f"drain {OLD} active", f"return {OLD} active"]
    node.run("systemctl is-active trainer")
    assert_serves(node, OLD)
    node.run("systemctl stop trainer")
    assert "of trainer.service" in failure(node, gpu_allow_reboot=True, **hook(tmp_path, "patch", f"{HOLD}; sleep 1"))
    node.run("systemctl is-active trainer")
    upgrade(node, gpu_allow_disruption=True, gpu_allow_reboot=True)
    assert_serves(node, NEW)


def test_a_failure_lets_its_batch_end_and_stops_the_rollout(ready):
    canary, good, bad, last = fleet = [ready(nvidia_driver_package_version=OLD) for _node in range(4)]
    bad.configure(bad_drivers={NEW: "load"})
    failure(fleet, gpu_serial=2)
    for node, version in {canary: NEW, good: NEW, bad: OLD, last: OLD}.items():
        assert_serves(node, version)
    assert last.run(f"grep -c {NEW} /var/log/dpkg.log", check=False).stdout == "0\n"


def test_a_power_loss_inside_dpkg_and_then_two_plays_at_once(node):
    # dpkg runs the old package's postrm while the new one is half installed.
    node.write("/var/lib/dpkg/info/libcuda1.postrm", "#!/bin/sh\n! mkdir /stalled || sleep 600\n", 0o755)
    with ThreadPoolExecutor(2) as pool:
        cut = pool.submit(failure, node)
        checks.eventually(lambda: node.run("test -e /stalled", check=False).returncode == 0)
        node.power_cycle()
        cut.result()
        assert "reinstreq" in node.run("cat /var/lib/dpkg/status /var/lib/dpkg/updates/*", check=False).stdout
        runs = [pool.submit(upgrade, node, check=False) for _play in range(2)]
    assert 0 in [run.result().code for run in runs], "".join(run.result().output for run in runs)
    assert_serves(node, NEW)
