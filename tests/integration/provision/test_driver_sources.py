"""A driver from a runfile, from Ubuntu's own archive, or one that is there already."""

import hashlib

import pytest
from harness import checks, plays
from integration.provision.driver_rig import Driver
from lab.packages.vgpu import DATA_CENTER_RUNFILES

pytestmark = pytest.mark.extended

OLD, NEW = "580.142", "580.178.04"
# The lab's distribution has a fabric manager too, under another name.
NVIDIAS = {"fabric_manager": ["nvidia-fabricmanager"]}
UPGRADE = "apt-get update > /dev/null && apt-get -s dist-upgrade | grep ^Inst"


def runfile(node, version):
    path = DATA_CENTER_RUNFILES[version]
    return {"src": path, "checksum": hashlib.sha256(node.read(path)).hexdigest()}


def test_a_runfile_from_the_controller_gets_a_fabric_manager_and_a_unit(bare, tmp_path):
    node = bare(hardware="8xa100")
    driver, before, file = Driver(node), checks.configs(node), runfile(node, OLD)
    assert "the play asks for branch 595" in driver.refuses(**file, branch="595")
    refusal = driver.refuses(**file, companion_packages=NVIDIAS, add_repository=False)
    assert f"fabric manager of exactly version {OLD}" in refusal
    driver.previews(**file)

    (tmp_path / "driver.run").write_bytes(node.read(file["src"]))
    (tmp_path / "play.yml").write_text("- {hosts: all, become: true, roles: [gpunode.provision.nvidia_driver]}\n")
    plays.play(
        node,
        playbook=tmp_path / "play.yml",
        nvidia_driver_runfile_src=str(tmp_path / "driver.run"),
        nvidia_driver_runfile_checksum=file["checksum"],
        nvidia_driver_flavour="proprietary",
        nvidia_driver_companion_packages=NVIDIAS,
    )
    assert f"x86_64 Kernel Module  {OLD}" in driver.out("cat /proc/driver/nvidia/version")
    assert (driver.version_of("nvidia-fabricmanager"), driver.holds()) == (f"{OLD}-1", ["nvidia-fabricmanager"])
    assert not driver.apply(**file)["changed"] and not driver.apply()["changed"]
    node.reboot()
    node.run("systemctl is-active nvidia-persistenced && systemctl is-active nvidia-fabricmanager")
    assert "never replaced here" in driver.refuses(**runfile(node, NEW))
    assert "the play asks for the open flavour" in driver.refuses(flavour="open")
    driver.uninstall()
    assert checks.configs(node) ^ before == set()


def test_units_that_went_with_the_packages_are_not_taken_for_installed(bare):
    node = bare("ubuntu2204")
    driver = Driver(node)
    driver.apply(source="distribution", dcgm=True)
    node.run("systemctl daemon-reload")
    driver.uninstall()
    driver.apply(**runfile(node, NEW), dcgm=True)
    node.run("systemctl is-active nvidia-persistenced && systemctl is-active nvidia-dcgm")


def test_a_runfile_is_signed_with_the_enrolled_key(bare):
    node = bare()
    node.configure(secure_boot=True)
    driver, file = Driver(node), runfile(node, NEW)
    assert "waiting to be enrolled" in driver.stops(**file, mok_password="at the console")
    node.run("/usr/lib/lab/run mok-manager 'at the console'")
    assert driver.apply(**file)["version"] == driver.out("cat /sys/module/nvidia/version") == NEW
    assert "--module-signing-secret-key=/var/lib/dkms/mok.key" in driver.out("cat /var/log/nvidia-installer.log")


def test_ubuntus_signed_modules_need_no_key_and_are_held_with_the_kernel(bare):
    node = bare("ubuntu2204", "8xa100")
    node.configure(secure_boot=True)
    driver, before = Driver(node), checks.configs(node)
    # Only the open modules are precompiled.
    assert "would not load" in driver.refuses(source="distribution", flavour="proprietary")
    driver.previews(source="distribution", version=OLD)
    # The newest package of modules is for the other version.
    assert driver.apply(source="distribution", version=OLD)["version"] == OLD
    node.run('! command -v dkms && test -z "$(ls /etc/apt/sources.list.d)" && systemctl is-active nvidia-persistenced')
    assert {"linux-image-amd64", "nvidia-fabricmanager-580"} <= set(driver.holds()) and not driver.out(UPGRADE)
    assert not driver.apply()["changed"]

    # A kernel that has no precompiled modules.
    node.write("/lib/modules/99.1/build/Makefile", "")
    assert "would not load" in driver.refuses(kernel="99.1")
    node.configure(secure_boot=None)
    driver.apply(kernel="99.1")
    assert driver.out("modinfo -k 99.1 -F version nvidia") == OLD and not driver.out(UPGRADE)
    driver.uninstall()
    assert checks.configs(node) ^ before == set()


def test_an_installed_driver_is_required_and_its_kernel_is_held_only_on_request(bare):
    node = bare("ubuntu2204")
    driver = Driver(node)
    assert "the node has no complete driver" in driver.refuses(source="installed")
    modules = "linux-modules-nvidia-580-server-open-$(uname -r | tr A-Z_ a-z-)=1.0-1+0"
    node.write("/etc/apt/preferences.d/site", f"Package: /./\nPin: version {OLD}-*\nPin-Priority: 900\n")
    node.run(f"apt-get install -y nvidia-headless-no-dkms-580-server-open nvidia-utils-580-server {modules}")
    node.run("rm /etc/apt/preferences.d/site")
    before = checks.configs(node)
    adopted = driver.apply(source="installed")
    assert adopted["version"] == OLD and "not pinned" in adopted["warned"] and driver.out(UPGRADE)
    driver.apply(source="distribution")
    assert "linux-image-amd64" in driver.holds() and not driver.out(UPGRADE)
    assert not driver.apply()["changed"]
    driver.uninstall()
    assert checks.configs(node) ^ before == set()
