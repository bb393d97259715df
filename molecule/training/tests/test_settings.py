"""GPU settings, from a bare node on. What the GPUs have is read from the lab's driver. The tests follow one another."""

import json

import pytest
from harness import checks, partitions, plays, repairs, upgrades
from harness.upgrades import NEW, NEXT_BRANCH, OLD
from lab import Node

FIRST, SECOND = "0000:07:00.0", "0000:0f:00.0"
DECLARED = [
    {"power_limit": "80%", "core_clock": "900-1200", "memory_clock": "max"},
    {"gpus": [1], "power_limit": 150, "compute_mode": "exclusive", "ecc": False},
]
STOCK = {
    "power_limit": 300,
    "core_clocks": None,
    "memory_clocks": None,
    "ecc": True,
    "ecc_pending": True,
    "compute_mode": "default",
    "persistence": True,
}
LOCKED = {**STOCK, "power_limit": 240, "core_clocks": [900, 1200], "memory_clocks": [1512, 1512]}
WANTED = {
    FIRST: LOCKED,
    SECOND: {**LOCKED, "power_limit": 150, "compute_mode": "exclusive_process", "ecc": False, "ecc_pending": False},
}


@pytest.fixture(scope="module")
def node():
    with Node.create("tuned", "debian13", "2xa100-pcie") as made:
        yield made


@pytest.fixture(scope="module")
def other():
    """The extended tests have this node, so that they can run without the rest."""
    with Node.create("retuned", "debian13", "2xa100-pcie") as made:
        yield made


def findings(node):
    diagnosis = json.loads(node.run("gpu-node doctor --json", check=False).stdout)
    assert diagnosis["unchecked"] == []
    return [each["id"] for each in diagnosis["findings"] if each["severity"] != "note"]


def declare(node, entry):
    result = plays.module(node, "gpu_settings", gpus=entry)
    assert not result["failed"], result["output"]


def await_settings(node, wanted=None):
    wanted = wanted or WANTED
    node.run("systemctl is-system-running --wait", check=False)
    for _attempt in range(40):
        if node.gpu_settings() == wanted:
            return
        node.run("sleep 0.5")
    assert node.gpu_settings() == wanted, node.run("journalctl -u 'gpu-node*' | tail -40").stdout


def test_site_sets_each_setting_on_a_bare_node_and_says_that_ecc_is_pending(node):
    declared = {"nvidia_driver_version": OLD, "nvidia_settings_gpus": DECLARED}
    assert "their settings, once the driver runs" in plays.play(node, "--check", **declared).text
    run = plays.play(node, **declared)
    assert node.gpu_settings() == {**WANTED, SECOND: {**WANTED[SECOND], "ecc": True}}
    assert f"ECC goes off for GPU {SECOND}" in run.summary and "upgrade" in run.summary, run
    assert findings(node) == ["ecc-mode-pending"] and node.gpu_resets() == []


def test_a_reboot_brings_them_back_and_a_second_run_changes_nothing(node):
    node.reboot()
    await_settings(node)
    calls = node.setter_calls()
    assert plays.play(node, nvidia_driver_version=OLD, nvidia_settings_gpus=DECLARED).changed == 0
    assert node.setter_calls() == calls and findings(node) == []


def test_a_value_out_of_range_and_an_unsupported_one_are_refused_by_name_before_any_change(node):
    node.configure(health={FIRST: {"ecc_mode": None}})
    calls, record = node.setter_calls(), node.read("/etc/gpu-node/settings.json")
    entries = [{"core_clock": 1005}, {"gpus": [FIRST], "ecc": True}, {"gpus": [SECOND], "power_limit": 900}]
    run = plays.play(node, "--tags", "settings", check=False, nvidia_settings_gpus=entries)
    node.configure(health=None)
    card = "(NVIDIA A100 80GB PCIe) cannot have"
    assert run.code and f"GPU {FIRST} {card} ecc on: it has no ECC mode" in run.text, run
    assert f"GPU {SECOND} {card} power_limit 900 W: its range is 150 W to 300 W" in run.text, run
    assert (node.setter_calls(), node.read("/etc/gpu-node/settings.json")) == (calls, record)


def test_an_upgrade_that_declares_no_settings_keeps_them(node):
    upgrades.upgrade(node, nvidia_driver_version=NEW)
    upgrades.assert_serves(node, NEW)
    assert node.gpu_settings() == WANTED


@pytest.mark.extended
def test_a_bare_node_is_refused_a_value_out_of_range_as_soon_as_its_driver_runs(other):
    run = plays.play(other, check=False, nvidia_driver_version=NEW, nvidia_settings_gpus={"power_limit": 900})
    assert run.code and "cannot have power_limit 900 W" in run.text, run
    assert other.run("command -v nvidia-ctk", check=False).returncode and other.setter_calls() == []


@pytest.mark.extended
def test_upgrade_finishes_a_change_of_ecc_without_a_reboot(other):
    plays.play(other, nvidia_driver_version=NEW, nvidia_settings_gpus=DECLARED)
    boot = repairs.boot_id(other)
    assert "the ECC mode changes" in upgrades.upgrade(other).text
    assert other.gpu_settings() == WANTED and repairs.boot_id(other) == boot


@pytest.mark.extended
def test_they_come_back_after_a_reload_by_hand_and_a_jobs_own_value_outlasts_a_package(other):
    other.run("systemctl stop nvidia-persistenced && modprobe -r nvidia_uvm nvidia && modprobe nvidia")
    other.run("systemctl start nvidia-persistenced")
    await_settings(other)
    other.run(f"nvidia-smi -i {FIRST} -pl 200 && systemctl start gpu-node-refresh")
    assert other.gpu_settings()[FIRST]["power_limit"] == 200 and findings(other) == ["settings-drift"]
    run = plays.play(other, "--check", "--diff", "--tags", "settings")
    assert "-power_limit: 200 W" in run.output and "+power_limit: 240 W" in run.output, run
    other.run("gpu-node apply")
    assert other.gpu_settings() == WANTED


@pytest.mark.extended
def test_a_setting_that_fails_at_boot_is_shown_costs_nothing_else_and_rolls_an_upgrade_back(other):
    other.configure(health={FIRST: {"errors": {"nvmlDeviceSetPowerManagementLimit": 999}}})
    other.reboot()
    await_settings(other, {**WANTED, FIRST: {**LOCKED, "power_limit": 300}})
    upgrades.assert_serves(other, NEW)
    assert "did not take power_limit 240 W" in other.run("journalctl -b -u gpu-node").stdout
    assert "settings-drift" in findings(other) and other.run("systemctl is-failed gpu-node").returncode == 0
    told = upgrades.failure(other, nvidia_driver_version=NEXT_BRANCH)
    assert "did not take power_limit 240 W" in told and "back in service" in told
    upgrades.assert_serves(other, NEW)
    other.configure(health=None)
    other.run("systemctl restart gpu-node")
    assert other.gpu_settings() == WANTED


@pytest.mark.extended
def test_a_failed_upgrade_takes_ecc_back_and_the_next_changes_it_with_a_reset(other, tmp_path):
    declare(other, {"gpus": [SECOND], "ecc": "default"})
    boot, failing = repairs.boot_id(other), upgrades.hook(tmp_path, "verify", "false")
    assert "back in service" in upgrades.failure(other, nvidia_driver_version=NEXT_BRANCH, **failing)
    upgrades.assert_serves(other, NEW)
    assert other.gpu_settings() == WANTED and findings(other) == ["ecc-mode-pending"]

    assert "the ECC mode changes" in upgrades.upgrade(other).text
    upgrades.assert_serves(other, NEW)
    assert other.gpu_settings() == {**WANTED, SECOND: {**WANTED[SECOND], "ecc": True, "ecc_pending": True}}
    assert repairs.boot_id(other) == boot and findings(other) == []
    assert not plays.module(other, "gpu_settings")["changed"]


@pytest.mark.extended
def test_ecc_takes_a_reboot_only_with_consent_where_no_reset_works(other):
    declare(other, {"gpus": [SECOND], "ecc": False})
    other.configure(gpu_reset_unsupported=True)
    boot = repairs.boot_id(other)
    assert "gpu_allow_reboot=true" in upgrades.failure(other)
    assert repairs.boot_id(other) == boot and other.gpu_settings()[SECOND]["ecc_pending"]
    upgrades.upgrade(other, gpu_allow_reboot=True)
    other.configure(gpu_reset_unsupported=False)
    assert repairs.boot_id(other) != boot and other.gpu_settings() == WANTED


@pytest.mark.extended
def test_a_repair_tests_a_gpu_that_prohibits_work_and_gives_it_its_settings_back(other, tmp_path):
    declare(other, {"gpus": [SECOND], "compute_mode": "prohibited"})
    verified = plays.module(other, "gpu_verify")
    assert not verified["failed"] and [gpu["status"] for gpu in verified["gpus"]] == ["proved", "busy"], verified
    assert "prohibits all work" in verified["gpus"][1]["reason"]
    address = repairs.sicken(other, repairs.NEEDS_RESET, xid=48)
    plays.play(other, playbook=repairs.PLAYBOOK, nvidia_repair_evidence_dir=str(tmp_path), **repairs.QUICK)
    assert other.gpu_resets()[-1] == address
    repairs.assert_sound(other)
    assert other.gpu_settings() == {**WANTED, SECOND: {**WANTED[SECOND], "compute_mode": "prohibited"}}


@pytest.mark.extended
def test_a_repair_returns_no_node_whose_gpu_rejects_its_power_limit(other, tmp_path):
    options = {"playbook": repairs.PLAYBOOK, "nvidia_repair_evidence_dir": str(tmp_path), **repairs.QUICK}
    repairs.sicken(other, {**repairs.NEEDS_RESET, "errors": {"nvmlDeviceSetPowerManagementLimit": 3}})
    run = plays.play(other, check=False, **options)
    assert run.code and "did not take power_limit 150 W" in run.text and "node-left-out" in repairs.errors(other), (
        run.summary
    )
    other.configure(health=None)
    plays.play(other, **options)
    assert other.gpu_settings()[SECOND]["power_limit"] == 150 and findings(other) == []


@pytest.mark.extended
def test_uninstall_restores_what_was_there(other):
    plays.play(other, playbook="gpunode.provision.uninstall", nvidia_uninstall_layers=["settings"])
    assert other.gpu_settings() == {FIRST: STOCK, SECOND: {**STOCK, "ecc": False}}
    other.reboot()
    await_settings(other, {FIRST: STOCK, SECOND: STOCK})
    upgrades.assert_serves(other, NEW)
    assert findings(other) == []


@pytest.mark.extended
def test_only_an_upgrade_changes_ecc_in_mig_mode_and_the_instances_come_back(other, tmp_path):
    layout = [{"gpus": [SECOND], "profiles": {"3g.40gb": 2}}]
    plays.play(other, nvidia_mig_layout=layout, nvidia_settings_gpus={"gpus": [1], "power_limit": 200, "ecc": False})
    instances, waiting = partitions.mig_devices(other), {FIRST: STOCK, SECOND: {**STOCK, "power_limit": 200}}
    assert len(instances) == 2 and other.gpu_settings() == waiting and findings(other) == ["ecc-mode-pending"]

    assert "back in service" in upgrades.failure(other, **upgrades.hook(tmp_path, "verify", "false"))
    assert other.gpu_settings() == waiting and partitions.mig_devices(other) == instances

    boot = repairs.boot_id(other)
    assert "the ECC mode changes" in upgrades.upgrade(other).text
    upgrades.assert_serves(other, NEW)
    assert other.gpu_settings() == {FIRST: STOCK, SECOND: {**waiting[SECOND], "ecc": False, "ecc_pending": False}}
    assert partitions.mig_devices(other) == instances and set(instances) <= checks.offered(other)
    assert repairs.boot_id(other) == boot and findings(other) == []


@pytest.mark.extended
def test_ecc_changes_in_mig_mode_together_with_a_driver_whose_module_does_not_unload(other):
    declare(other, {"gpus": [SECOND], "ecc": True})
    instances, boot = partitions.mig_devices(other), repairs.boot_id(other)
    other.configure(busy_modules=["nvidia_uvm"])
    upgrades.upgrade(other, nvidia_driver_version=NEXT_BRANCH, gpu_allow_reboot=True)
    upgrades.assert_serves(other, NEXT_BRANCH)
    assert other.gpu_settings() == {FIRST: STOCK, SECOND: {**STOCK, "power_limit": 200}}
    assert repairs.boot_id(other) != boot and partitions.mig_devices(other) == instances
