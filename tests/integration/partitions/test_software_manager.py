"""From the data center driver to the vGPU manager and back. The tests share a node, and follow one another."""

import json
import shlex

import pytest
from harness import plays
from harness.simulation import bundle
from integration.partitions import guest_driver
from integration.partitions.guest_driver import PAUSE, checksum
from lab import Node, vms
from lab.archives import Package
from lab.packages.vgpu import DEB, RUNFILE, VERSION

pytestmark = pytest.mark.extended

GPU = "0000:07:00.0"
UUID = "0b5f1c52-7a3e-4d0c-9a41-6c2f8e7d9b10"
RECORD = "/etc/gpu-node/vgpu-manager.json"
CORE = """
import sys
sys.path.insert(0, "/srv/core.zip")
from gpu_node._node.driver import removal
from gpu_node._node.driver.vgpu import guest
from gpu_node._node.host.lock import converge
print(converge(lambda: {}, check=False).report()["changes"])
"""


@pytest.fixture(scope="module")
def node():
    with Node.create("software-manager", "debian12", "2xa100") as node:
        node.write("/srv/core.zip", bundle())
        node.run("mount -o remount,noexec /tmp")
        yield node


def core(node, plan, check=True):
    done = node.run(f"python3 -c {shlex.quote(CORE.format(plan))}", check=check)
    return done.stdout + done.stderr


def remove(node, check=True):
    return core(node, "removal.plan_remove(False)", check)


def manager(node, file, *options, **arguments):
    arguments = {"src": file, "checksum": checksum(node.read(file)), **arguments}
    return plays.module(node, "vgpu_manager", *options, **arguments)


def driver(node, *options, **arguments):
    settings = {name: node.host_vars()[f"nvidia_driver_{name}"] for name in ("repo_url", "repo_key_fingerprint")}
    return plays.module(node, "gpu_driver", *options, **settings, **arguments)


def role(node, folder, name, tasks, **variables):
    task = {"include_role": {"name": f"gpunode.provision.{name}", "tasks_from": tasks}}
    playbook = folder / "play.yml"
    playbook.write_text(json.dumps([{"hosts": "all", "become": True, "gather_facts": False, "tasks": [task]}]))
    return plays.play(node, playbook=str(playbook), **variables)


def packages(node):
    return set(node.run("dpkg-query -W -f '${Package}\\n'").stdout.split())


def snapshot(node):
    return node.run(
        "find /etc /var/lib /var/cache /var/log/apt -type f -printf '%p %T@\\n' | grep -v /lab/ | sort"
    ).stdout


def running(node, unit="nvidia-vgpu-mgr"):
    return node.run(f"systemctl is-active {unit} && systemctl is-enabled {unit}", check=False).returncode == 0


def test_a_switch_is_checked_while_the_old_driver_stays(node):
    assert not driver(node)["failed"]
    before = snapshot(node)
    assert "Set gpu_workload to vm-vgpu" in manager(node, DEB, after_switch=True)["msg"]
    assert "The checksum of" in manager(node, DEB, "--check", after_switch=True, checksum="0" * 64)["msg"]
    assert f"install the vGPU manager {VERSION}" in manager(node, DEB, "--check", after_switch=True)["changes"]
    assert snapshot(node) == before


def test_removal_is_refused_while_something_needs_the_driver(node):
    node.write("/srv/app.deb", Package("app", "1", depends=["libcuda1"]).content)
    node.run("dpkg -i /srv/app.deb")
    assert "not the driver's: app." in remove(node, check=False)
    node.run("dpkg -P app")
    node.configure(busy=[GPU])
    assert "cannot be unloaded" in remove(node, check=False)
    node.configure(busy=None)
    assert running(node, "nvidia-persistenced")


def test_removal_takes_the_driver_and_nothing_else(node):
    node.write("/srv/toolkit.deb", Package("nvidia-container-toolkit", "1.20.0-1").content)
    node.run("dpkg -i /srv/toolkit.deb")
    before = packages(node)
    remove(node)
    assert all("nvidia" in name or "cuda" in name for name in before - packages(node))
    assert [name for name in packages(node) if "nvidia" in name] == ["nvidia-container-toolkit"]
    left = "apt-mark showhold; ls -A /etc/apt/preferences.d/* /etc/gpu-node/* /sys/module/nvidia*"
    # The settings are for a switch back, and the other two for a later uninstall.
    kept = [f"/etc/gpu-node/{name}.json" for name in ("driver-settings", "earlier", "packages")]
    assert node.run(left, check=False).stdout.split() == kept
    assert remove(node) == "[]\n"
    assert "Set nvidia_vgpu_manager_src" in plays.module(node, "vgpu_manager")["msg"]


def test_a_removal_that_was_cut_off_before_the_purge_is_finished(node):
    node.write("/srv/rules.deb", Package("nvidia-kernel-support", "570.1-1", {}, {"postrm": "true"}).content)
    node.run("dpkg -i /srv/rules.deb && dpkg -r nvidia-kernel-support")
    node.write("/etc/gpu-node/removal.json", json.dumps({"format": 1, "version": "570.1"}))
    assert "nvidia-kernel-support" in packages(node)
    remove(node)
    assert "nvidia-kernel-support" not in packages(node)


@pytest.mark.parametrize("file", [RUNFILE, DEB], ids=["run", "deb"])
def test_a_failed_build_is_never_green_and_a_rerun_finishes(node, file):
    remove(node)
    node.configure(dkms_fails=True)
    result = manager(node, file)
    assert result["failed"] and "too few arguments" in result["msg"]
    node.configure(dkms_fails=None)
    assert manager(node, file)["version"] == VERSION and running(node)
    node.run("test -d /sys/module/nvidia_vgpu_vfio -a -d /dev/char && ! ls /var/lib/gpu-node*")
    again = manager(node, file, src="/srv/gone")
    assert not again["failed"] and not again["changed"]


def test_the_role_adopts_the_same_version_in_another_form(node, tmp_path):
    file = tmp_path / "manager.run"
    file.write_bytes(node.read(RUNFILE))
    node.write(RECORD, json.dumps({"format": 1, "version": "570.1", "checksum": "0" * 64, "unfinished": True}))
    variables = {"nvidia_vgpu_manager_src": str(file), "nvidia_vgpu_manager_checksum": checksum(file.read_bytes())}
    run = role(node, tmp_path, "nvidia_vgpu", "manager", gpu_allow_reboot=True, **variables)
    assert run.changed == 1 and "WARNING]" not in run.output
    assert json.loads(node.read(RECORD))["checksum"] == checksum(file.read_bytes())
    assert not manager(node, RUNFILE)["changed"]


def test_the_manager_is_not_stopped_under_a_virtual_machine(node):
    node.run(f"/usr/lib/nvidia/sriov-manage -e {GPU}")
    node.run(f"echo {UUID} > /sys/bus/pci/devices/{GPU}/virtfn0/mdev_supported_types/nvidia-468/create")
    machine, daemon = vms.start(node, UUID), "systemctl show --value -p MainPID nvidia-vgpu-mgr"
    before = node.run(daemon).stdout
    assert f"held by qemu-system-x86 (pid {machine})" in remove(node, check=False)
    assert node.run(daemon).stdout == before
    vms.stop(node, UUID)
    node.run(f"/usr/lib/nvidia/sriov-manage -d {GPU}")


def test_retired_daemons_and_a_lost_module_come_back(node):
    core(node, "removal.plan_retire_daemons()")
    assert not running(node) and core(node, "removal.plan_retire_daemons()") == "[]\n"
    node.run("modprobe -r nvidia_vgpu_vfio && rm /lib/modules/*/updates/dkms/nvidia*.ko")
    assert plays.module(node, "vgpu_manager")["changed"] and running(node)


def test_the_way_back_is_checked_while_the_manager_stays(node):
    assert "Set gpu_workload to container" in driver(node)["msg"]
    assert "No repository offers" in driver(node, "--check", after_switch=True, version="580.1")["msg"]
    assert "install the open driver" in driver(node, "--check", after_switch=True)["changes"][0]
    remove(node)
    assert not driver(node)["failed"] and running(node, "nvidia-persistenced")


@pytest.mark.parametrize("form", ["runfile", "deb"])
def test_an_install_that_was_killed_is_finished(node, form):
    remove(node)
    content = getattr(guest_driver, form)()
    node.write("/srv/guest", content)
    values = {"src": "/srv/guest", "checksum": checksum(content), "license_timeout": 0, "gridd": {}}
    unset = {**dict.fromkeys(("token", "feature_type", "allow_reboot", "allow_disruption")), "remote_src": True}
    node.write("/srv/install.py", CORE.format(f"guest.plan(guest.Request.of({values | unset}, False))"))
    node.run(f"touch {PAUSE}; systemd-run --unit=install-{form} python3 /srv/install.py")
    node.run(f"until [ -s {PAUSE} ]; do sleep 0.1; done; systemctl kill -s KILL install-{form}; rm {PAUSE}", timeout=60)
    result = plays.module(node, "vgpu_guest", **values)
    assert not result["failed"], result
    assert running(node, "nvidia-gridd") and node.run("dpkg --audit").stdout == ""
    assert not plays.module(node, "vgpu_guest", **values)["changed"]


def test_the_iommu_is_turned_on_only_with_consent_to_a_reboot(node, tmp_path):
    node.configure(iommu="off-in-firmware")
    assert "no DMAR table" in plays.module(node, "gpu_iommu", allow_reboot=True)["msg"]
    node.configure(iommu="needs-flag")
    before = snapshot(node)
    assert "gpu_allow_reboot=true" in plays.module(node, "gpu_iommu")["msg"]
    assert plays.module(node, "gpu_iommu", "--check", allow_reboot=True)["reboot_required"]
    assert snapshot(node) == before
    assert role(node, tmp_path, "_common", "iommu", gpu_allow_reboot=True).changed
    assert (
        "intel_iommu=on iommu=pt"
        in node.run(f"cat /proc/cmdline; test -e /sys/bus/pci/devices/{GPU}/iommu_group").stdout
    )
    assert not plays.module(node, "gpu_iommu")["changed"]
