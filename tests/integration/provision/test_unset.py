"""Leaving a variable out keeps what an earlier run set, and an empty value takes it back."""

import json

import pytest
from harness import checks, plays
from integration.provision.driver_rig import Driver

# The lab's inventory has these for every node.
REPOSITORIES = [f"nvidia_{part}_repo_{name}" for part in ("driver", "toolkit") for name in ("url", "key_fingerprint")]
NOTHING = dict.fromkeys(REPOSITORIES)
SETTINGS = {
    "gpu_cdi_spec_dirs": ["/etc/cdi", "/opt/cdi"],
    "nvidia_cdi_spec_path": "/opt/cdi/gpus.json",
    "nvidia_cdi_generator": "native",
    "nvidia_cdi_version": "0.6.0",
    "nvidia_cdi_name_strategies": ["type-index", "uuid"],
    "nvidia_cdi_dev_root": "/",
    "nvidia_cdi_boot_wait": 45,
    "nvidia_driver_pin": False,
    "nvidia_driver_persistence_mode_on": False,
    "nvidia_driver_module_params": {"NVreg_A": 1},
    "nvidia_toolkit_pin": False,
    "nvidia_runtime_default_handler": "nvidia-cdi",
    "nvidia_runtime_enable_cdi": False,
    "nvidia_runtime_manage": ["containerd"],
}
CONSENT = {"gpu_allow_disruption": True, "gpu_allow_reboot": True, "nvidia_runtime_take_over": True}
RESET = {
    **{name: type(value)() for name, value in SETTINGS.items() if isinstance(value, (str, list, dict))},
    **{name: True for name, value in SETTINGS.items() if value is False},
    "nvidia_cdi_boot_wait": 60,
}
RECORDS = "/etc/gpu-node"


def outside_the_records(node):
    """Every config, hold and spec. Of our own folder, only the settings of the spec and of the wrapper count."""
    lines = {line for line in checks.configs(node) if RECORDS not in line or "nvidia-cdi" in line or "cdi.json" in line}
    return lines | set(node.run("apt-mark showhold; find /opt /run/cdi -type f -path '*cdi/*'").stdout.split())


@pytest.mark.covers("rule 6")
def test_site_with_no_settings_changes_nothing_and_empty_ones_reset(ready):
    node = ready()
    at_first = outside_the_records(node)
    node.run("systemctl disable nvidia-persistenced")
    theirs = node.read(checks.SPEC)
    node.write("/opt/cdi/theirs.yaml", theirs)
    plays.play(node, **SETTINGS, **CONSENT)
    assert json.loads(node.read("/opt/cdi/gpus.json"))["cdiVersion"] == "0.6.0"
    assert "default_runtime_name = 'nvidia-cdi'" in node.run("containerd config dump").stdout.replace('"', "'")
    assert not node.run("apt-mark showhold").stdout
    assert not node.run(f"grep -rlE 'allow_|take_over' {RECORDS} --include=*.json", check=False).stdout

    before = checks.fingerprint(node)
    run = plays.play(node, **NOTHING)
    assert run.changed == 0 and "1 proved" in run.text
    assert checks.fingerprint(node) ^ before == set()

    plays.play(node, **RESET)
    assert node.read("/opt/cdi/theirs.yaml") == theirs
    node.run("rm /opt/cdi/theirs.yaml")
    assert outside_the_records(node) ^ at_first == set()


@pytest.mark.extended
def test_settings_are_read_from_a_node_whose_records_lack_them(bare):
    node = bare()
    plays.play(node, **SETTINGS)
    node.run(f"rm {RECORDS}/*-settings.json")
    record = json.loads(node.read(f"{RECORDS}/containerd.json"))
    del record["claims"]["enable_cdi"]
    node.write(f"{RECORDS}/containerd.json", json.dumps(record))
    before = outside_the_records(node)
    plays.play(node, **NOTHING)
    assert outside_the_records(node) ^ before == set()
    assert not plays.module(node, "gpu_doctor")["failed"]

    # NVIDIA's own repository is out of reach, so only the mirror can have this branch.
    plays.play(node, playbook="gpunode.provision.upgrade", nvidia_driver_branch=595, **NOTHING)
    assert node.read("/sys/module/nvidia/version").startswith(b"595.") and not node.run("apt-mark showhold").stdout


@pytest.mark.extended
def test_a_loaded_driver_whose_module_was_deleted_is_built_again_or_refused(ready):
    node = ready()
    driver, delete = Driver(node), "find /lib/modules -name 'nvidia*.ko' -delete"
    node.run(delete)
    assert driver.apply()["changed"]
    assert driver.out("modinfo -F version nvidia") == driver.out("cat /sys/module/nvidia/version")
    node.run(f"{delete}; rm -r /usr/src/nvidia*")
    assert "no GPU can be used" in driver.stops()
