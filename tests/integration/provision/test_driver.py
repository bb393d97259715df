"""The driver and toolkit on nodes that are not simply bare."""

import pytest
from harness import checks, plays
from harness.checks import install_by_hand
from harness.upgrades import DEFAULT

APT_THAT_FREES_THE_LOCK = """#!/bin/sh
/usr/bin/apt-get "$@" 2> /run/apt-errors
status=$?
cat /run/apt-errors >&2
if grep -m1 'Could not get lock' /run/apt-errors >> /run/refusals && [ "$(wc -l < /run/refusals)" = 3 ]; then
    systemctl stop holder
fi
exit $status
"""


def loaded(node):
    return node.run("cat /sys/module/nvidia/version", check=False).stdout.strip()


def boot_id(node):
    return node.read("/proc/sys/kernel/random/boot_id")


@pytest.mark.extended
def test_an_existing_driver_is_adopted_and_pinned(bare):
    node = bare()
    install_by_hand(node, "580.142")
    assert "1 proved" in plays.play(node).text
    assert loaded(node) == "580.142"
    assert "Inst " not in node.run("apt-get update && apt-get -s dist-upgrade").stdout
    node.run("apt-mark hold dkms")
    plays.play(node, nvidia_driver_pin="false", nvidia_toolkit_pin=False)
    assert node.run("apt-mark showhold").stdout.split() == ["dkms"]


@pytest.mark.extended
def test_an_upgrade_under_the_loaded_module_waits_for_consent(bare):
    node = bare()
    install_by_hand(node, "580.142")
    node.run("apt-get -y dist-upgrade")
    pid, booted = checks.start_workload(node), boot_id(node)
    assert "gpu_allow_reboot=true" in plays.play(node, check=False, gpu_allow_reboot="false").text
    assert "gpu_allow_disruption=true" in plays.play(node, check=False, gpu_allow_reboot=True).text
    assert pid() and boot_id(node) == booted
    assert "1 proved" in plays.play(node, gpu_allow_reboot=True, gpu_allow_disruption=True).text
    assert loaded(node) == DEFAULT


@pytest.mark.extended
def test_canonicals_kind_of_driver_gets_persistence_mode_and_no_hold(bare):
    node = bare()
    install_by_hand(node, "580.142")
    checks.install_empty_package(node, "linux-modules-nvidia-580-generic")
    node.write(
        "/usr/lib/systemd/system/nvidia-persistenced.service",
        "[Unit]\nStopWhenUnneeded=true\n[Service]\nExecStart=/bin/sh /srv/daemon --no-persistence-mode\n",
    )
    node.write("/srv/daemon", "echo $1 > /run/mode; exec sleep 3600")
    node.run("systemctl daemon-reload")
    assert "modules are precompiled" in plays.module(node, "gpu_driver")["output"]
    assert not plays.module(node, "gpu_driver")["changed"]
    node.reboot()
    assert (node.read("/run/mode"), node.run("apt-mark showhold").stdout) == (b"--persistence-mode\n", "")


@pytest.mark.extended
def test_the_operators_driver_stays_the_operators_while_its_pod_is_down(bare):
    node = bare()
    install_by_hand(node, "580.142")
    node.run(
        "modprobe nvidia_uvm; nvidia-smi -L; mknod /dev/nvidia-uvm c 510 0; mknod /dev/nvidia-uvm-tools c 510 1; "
        "mkdir -p /run/nvidia/driver; mount -t tmpfs driver /run/nvidia/driver; cd /run/nvidia/driver; "
        "mkdir -p usr/lib64; cp -a /usr/lib/x86_64-linux-gnu/nvidia/current/* usr/lib64; "
        "apt-get purge -y 'nvidia-*' 'libnvidia-*' libcuda1"
    )
    assert not plays.module(node, "_gpu_node", boot_wait=3600)["failed"]
    node.reboot()
    assert node.run("systemctl is-active containerd").stdout == "active\n"
    result = plays.module(node, "gpu_driver")
    assert not result["changed"] and "belongs to the GPU Operator" in result["output"]


@pytest.mark.extended
def test_work_that_starts_during_the_install_is_not_rebooted_away(bare):
    node = bare()
    node.configure(nouveau="in-use")
    node.run("cp /bin/sleep /usr/bin/etcd")
    node.write("/etc/apt/apt.conf.d/job", 'DPkg::Post-Invoke {"systemd-run etcd 3600";};\n')
    booted = boot_id(node)
    assert "would stop etcd" in plays.play(node, check=False, gpu_allow_reboot=True).text
    assert boot_id(node) == booted


@pytest.mark.extended
def test_a_withheld_restart_is_reported_instead_of_verified(bare):
    node = bare()
    started = node.run("systemctl show -P MainPID containerd").stdout
    assert "Not verified: containerd has yet" in plays.play(node, nvidia_runtime_restart=False).text
    assert node.run("systemctl show -P MainPID containerd").stdout == started
    assert "1 proved" in plays.play(node).text


@pytest.mark.extended
def test_idle_nouveau_is_unloaded_and_stays_away(bare):
    node = bare()
    node.configure(nouveau="idle")
    booted = boot_id(node)
    plays.play(node)
    assert boot_id(node) == booted
    node.reboot()
    assert "1 proved" in plays.play(node, playbook="gpunode.provision.verify").text


@pytest.mark.extended
def test_nouveau_in_use_needs_one_reboot(bare):
    node = bare()
    node.configure(nouveau="in-use")
    before = checks.fingerprint(node)
    assert "gpu_allow_reboot=true" in plays.play(node, check=False).text
    assert plays.play(node, "--check", gpu_allow_reboot=True).changed
    assert checks.fingerprint(node) ^ before == set()
    assert "1 proved" in plays.play(node, gpu_allow_reboot=True).text
    assert plays.play(node, gpu_allow_reboot=True).changed == 0


@pytest.mark.extended
def test_a_failed_build_is_never_green_and_a_rerun_finishes(bare):
    node = bare()
    node.configure(dkms_fails=True)
    for _attempt in range(2):
        result = plays.play(node, check=False)
        assert result.code and "make.log says" in result.text and "error:" in result.text
    node.configure(dkms_fails=False)
    assert "1 proved" in plays.play(node).text


@pytest.mark.extended
def test_an_install_that_was_cut_off_is_finished(bare):
    node = bare()
    node.write("/etc/dpkg/dpkg.cfg.d/cut", 'pre-invoke=test "$DPKG_HOOK_ACTION" != configure\n')
    assert plays.play(node, check=False).code
    assert "iU" in node.run("dpkg -l").stdout
    node.run("rm /etc/dpkg/dpkg.cfg.d/cut")
    assert "1 proved" in plays.play(node).text


@pytest.mark.extended
def test_a_held_package_lock_is_waited_for(bare):
    node = bare()
    node.write("/usr/local/bin/apt-get", APT_THAT_FREES_THE_LOCK, 0o755)
    lock = "os.lockf(os.open('/var/lib/dpkg/lock-frontend', os.O_RDWR), os.F_LOCK, 0)"
    node.run(f'systemd-run --unit=holder python3 -c "import os, time; {lock}; time.sleep(3600)"')
    assert "1 proved" in plays.play(node).text
    assert node.read("/run/refusals").count(b"\n") == 3


def test_missing_headers_stop_the_install(bare):
    node = bare()
    node.run("rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*")
    run = plays.play(node, check=False)
    assert run.code and "No repository offers linux-headers-" in run.text
    assert "nvidia" not in node.run("dpkg -l").stdout


@pytest.mark.extended
def test_a_new_toolkit_is_flushed_to_the_disk(bare):
    node = bare()
    node.write("/usr/local/bin/sync", '#!/bin/sh\necho "$1 $(command -v nvidia-ctk)" >> /run/flushed\n', 0o755)
    plays.play(node)
    assert b"--file-system /usr/bin/nvidia-ctk\n" in node.read("/run/flushed")


@pytest.mark.extended
def test_an_older_toolkit_is_kept_until_another_is_asked_for(bare):
    node = bare(hardware="mig")
    run = plays.play(node, nvidia_toolkit_version="1.17.8-1", nvidia_verify_handlers=["nvidia-cdi"])
    assert "2 proved" in run.text
    assert node.gpus[0]["uuid"] not in checks.offered(node)
    assert b"libnvidia-gpucomp" in node.read(checks.SPEC)
    assert plays.play(node, nvidia_verify_handlers=["nvidia-cdi"]).changed == 0
    plays.play(node, nvidia_toolkit_version="1.20.0")
    assert "1.20.0" in node.run("nvidia-ctk --version").stdout
    assert node.run("apt-mark showhold").stdout.count("nvidia-container") == 4


def exercised(node):
    result = plays.module(node, "gpu_verify")
    return result["path"], [gpu["status"] for gpu in result["gpus"]]


@pytest.mark.extended
def test_a_node_without_a_runtime_is_proved_on_the_host(bare):
    node = bare(hardware="2xt4")
    node.run("systemctl disable --now containerd; dpkg --purge containerd")
    plays.play(node)
    assert exercised(node) == ("host", ["proved"] * 2)


@pytest.mark.extended
def test_a_containerd_without_cri_stands_in_for_docker_only_if_the_user_says_so(bare):
    node = bare(hardware="2xt4")
    node.run(
        "echo 'disabled_plugins = [\"cri\"]' > /etc/containerd/config.toml; systemctl restart containerd; "
        "printf '#!/bin/sh\\necho Docker version 26.1.5' > /usr/bin/dockerd; chmod +x /usr/bin/dockerd"
    )
    unproved = plays.play(node, check=False)
    assert unproved.code and "Docker is this node's only container runtime" in unproved.text
    plays.play(node, nvidia_runtime_manage=["containerd"])
    assert exercised(node) == ("runtime", ["proved"] * 2)


@pytest.mark.extended
def test_a_driver_in_any_other_root_serves_both_handlers(bare):
    node = bare()
    install_by_hand(node, "580.142")
    node.run(
        "modprobe nvidia_uvm; mkdir -p /opt/driver/usr/{lib64,bin}; cp /usr/bin/nvidia-smi /opt/driver/usr/bin; "
        "cp -a /usr/lib/x86_64-linux-gnu/nvidia/current/* /opt/driver/usr/lib64; "
        "apt-get purge -y 'nvidia-*' 'libnvidia-*' libcuda1"
    )
    run = plays.play(node, nvidia_cdi_driver_root="/opt/driver")
    assert "The driver in /opt/driver belongs to its installer" in run.text
    assert "0 failed; checked in containers, through containerd's handlers nvidia-cdi and nvidia" in run.text
    assert node.run("dpkg -s libcuda1 | grep 'ok installed'", check=False).returncode
    node.run("cp -a /opt/driver/usr/lib64/* /usr/lib/x86_64-linux-gnu/; rm -r /opt/driver")
    plays.module(node, "gpu_toolkit")
    assert 'mode = "auto"' in node.read("/etc/nvidia-container-runtime/config.toml").decode()


@pytest.mark.extended
def test_no_reboot_goes_into_a_kernel_without_the_module(ready):
    node = ready()
    node.configure(iommu="needs-flag")
    node.run("touch /boot/vmlinuz-99.1; mkdir -p /lib/modules/99.1/build")
    # As after a kernel update, whose hook runs update-grub.
    node.run("sed -i 's/\"$(uname -r)\"/99.1/' /usr/sbin/update-grub && update-grub")
    before = checks.fingerprint(node)
    refusal = plays.module(node, "gpu_iommu", allow_reboot=True)
    assert "kernel 99.1, which has no module" in refusal["msg"] and checks.fingerprint(node) == before

    node.run("touch /lib/modules/99.1/build/Makefile")
    node.configure(dkms_fails=True)
    assert "too few arguments" in plays.module(node, "gpu_iommu", allow_reboot=True)["msg"]
    node.configure(dkms_fails=None)
    assert plays.module(node, "gpu_iommu", allow_reboot=True)["reboot_required"]
    assert node.run("modinfo -k 99.1 -F version nvidia").stdout == node.run("modinfo -F version nvidia").stdout
