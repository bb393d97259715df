"""What comes beside the driver: module parameters, Secure Boot, the fabric manager, NVLSM, peermem and DCGM."""

import pytest
from harness import checks, plays
from integration.provision.driver_rig import Driver

pytestmark = pytest.mark.extended

PARAMETERS = "/sys/module/nvidia/parameters"
THEIR_FILE = "/etc/modprobe.d/nvidia.conf"
STATES = "systemctl is-active nvidia-fabricmanager nvidia-dcgm nvidia-dcgm-exporter"
OFED = "apt-get install -y mlnx-ofed-kernel-modules"
PASSWORD = "typed at the console"


def test_a_b200_with_every_option_survives_a_boot_and_uninstalls_all_but_the_kernels_modules(bare):
    node = bare("ubuntu2404", "hgx-b200")
    node.run(OFED)
    driver, before = Driver(node), checks.configs(node)
    options = {"peermem": True, "dcgm_exporter": True, "module_params": {"NVreg_EnableStreamMemOPs": True}}
    driver.previews(**options)
    assert "2 proved" in plays.play(node, **{f"nvidia_driver_{name}": value for name, value in options.items()}).text
    assert driver.version_of("libnvidia-fmdrv1") == driver.version_of("nvidia-open")
    assert "nvidia-fabricmanager-direct" in driver.holds() and "nvlsm" not in driver.holds()
    assert driver.version_of("linux-modules-extra-amd64")
    assert driver.version_of("datacenter-gpu-manager-4-cuda13")

    node.reboot()
    states = driver.out(f"timeout 20 sh -c 'while systemctl list-jobs | grep -q nvidia; do sleep 0.2; done'; {STATES}")
    assert states.split() == ["active"] * 3, driver.out("journalctl -b -u 'nvidia*' -u 'gpu-node*' | tail -60")
    node.run("test -d /sys/module/nvidia_peermem -a -d /sys/module/ib_umad")
    assert driver.out(f"cat {PARAMETERS}/NVreg_EnableStreamMemOPs") == "1"
    assert not driver.apply(**options)["changed"]
    assert not driver.apply()["changed"]

    # DCGM has the GPUs open, and is nobody's work.
    plays.play(node, playbook="gpunode.provision.uninstall")
    assert [line for line in checks.configs(node) ^ before if not line.startswith("linux-modules-extra-")] == []


def test_new_parameters_wait_for_a_reload_and_a_named_file_comes_back(bare):
    node = bare()
    driver = Driver(node)
    node.write(THEIR_FILE, "options nvidia NVreg_Theirs=1\n")
    before = checks.configs(node)
    assert "NAME=VALUE" in driver.refuses(module_params="NVreg_A=1 NVreg_B=")
    assert not driver.apply(module_params="NVreg_A=1")["reload_pending"]
    assert driver.out(f"cat {PARAMETERS}/NVreg_A") == "1"

    assert driver.previews(module_params={"NVreg_A": 2})["reload_pending"]
    assert "An upgrade is pending" in driver.apply(module_params={"NVreg_A": 2})["warned"]
    again = driver.apply()
    assert (again["changed"], again["reload_pending"], driver.out(f"cat {PARAMETERS}/NVreg_A")) == (False, True, "1")
    assert not driver.apply(module_params={"NVreg_A": 1})["reload_pending"]

    named = {"module_file": THEIR_FILE, "module_params": "options nvidia NVreg_A=3\n"}
    assert driver.apply(**named)["reload_pending"]
    node.run("systemctl stop nvidia-persistenced && modprobe -r nvidia_uvm nvidia && modprobe nvidia")
    assert not driver.apply(**named)["reload_pending"]
    assert driver.out(f"grep -r . {PARAMETERS}") == f"{PARAMETERS}/NVreg_A:3"
    driver.uninstall()
    assert checks.configs(node) ^ before == set()


def test_an_adopted_driver_gets_its_own_fabric_manager_and_loses_only_our_extras(bare):
    node = bare(hardware="8xa100")
    driver = Driver(node)
    driver.apply(version="580.142", pin=False)
    # As if it was set up by hand, and an unattended upgrade then took the fabric manager along.
    node.run("rm -r /etc/gpu-node; systemctl stop nvidia-fabricmanager; apt-get install -y nvidia-fabricmanager")
    assert driver.version_of("nvidia-fabricmanager") == "620-1"
    assert "No repository offers my-dcgm" in driver.refuses(dcgm=True, companion_packages={"dcgm": ["my-dcgm"]})
    assert "no peer memory interface" in driver.refuses(peermem=True)
    node.run(OFED)
    driver.previews(dcgm=True, peermem=True)
    assert "built before OFED" in driver.fails("gpu_driver", **driver.repository, dcgm=True, peermem=True)
    node.run("dkms build --force nvidia/580.142 && dkms install --force nvidia/580.142")
    driver.apply(dcgm=True, peermem=True)
    assert driver.version_of("nvidia-fabricmanager") == "580.142-1" and "nvidia-fabricmanager" in driver.holds()
    assert driver.out(STATES).split() == ["active", "active", "inactive"]

    # A MIG mode needs the GPU free.
    started = driver.start_of("nvidia-dcgm")
    driver.succeeds("mig", layout=[{"gpus": [0], "profiles": {"7g.40gb": 1}}])
    assert driver.start_of("nvidia-dcgm") not in (started, "\n")
    driver.succeeds("_gpu_uninstall", layers=["cdi", "partitions"])

    driver.apply(peermem=False)
    node.run("test ! -e /etc/modules-load.d/gpu-node.conf -a -d /sys/module/nvidia_peermem")
    assert "stays, since the collection did not install it" in driver.uninstall()["warned"]
    assert "datacenter" not in driver.out("dpkg -l") and not driver.holds()
    assert driver.out(STATES).split() == ["active", "inactive", "inactive"]


def test_under_secure_boot_nothing_is_built_until_a_key_is_enrolled(bare):
    node = bare()
    node.configure(secure_boot=True)
    driver, before = Driver(node), checks.configs(node)
    assert "Set nvidia_driver_mok_password" in driver.refuses()
    driver.previews(mok_password=PASSWORD)
    assert "waiting to be enrolled" in driver.stops(mok_password=PASSWORD)
    assert driver.out("stat -c %a /var/lib/dkms/mok.key") == "600" and "nvidia" not in driver.out("dpkg -l")
    assert "waiting to be enrolled" in driver.refuses(mok_password=PASSWORD)
    assert not driver.out(f"journalctl -o cat | grep -F '{PASSWORD}'; grep -rF '{PASSWORD}' /etc /var/log")

    assert "withdraw the request to enrol a key" in driver.uninstall()["changes"]
    assert checks.configs(node) ^ before == set() and not driver.out("ls /var/lib/dkms")

    # Without the check it is built, and only the kernel refuses it.
    node.run("apt-get install -y openssl")
    assert "mokutil --import /var/lib/dkms/mok.pub" in driver.stops(secure_boot_check=False)
    assert "waiting to be enrolled" in driver.stops(mok_password=f"{PASSWORD}\r\n")
    node.run(f"/usr/lib/lab/run mok-manager '{PASSWORD}'")
    assert driver.apply(mok_password=PASSWORD)["version"] == driver.out("cat /sys/module/nvidia/version")
    assert "mokutil --delete" in driver.uninstall()["warned"]
    node.run("test -s /var/lib/dkms/mok.key")
