"""The spec stays right with no play: across reboots, faults and package changes."""

import pytest
from harness import checks, limits, plays
from harness.upgrades import DEFAULT

STACK = "dpkg-query -W -f '${Package} ${Version}\\n' | awk '$2 ~ /^[56][0-9][0-9]\\./ {print $1}'"


@pytest.fixture(scope="module")
def node(provisioned):
    checks.install_boot_witness(provisioned)
    return provisioned


def uuids(node):
    return {gpu["uuid"] for gpu in node.gpus}


def assert_proved(node):
    result = plays.module(node, "gpu_verify")
    assert not result["failed"], result["msg"]
    assert [gpu["status"] for gpu in result["gpus"]] == ["proved"] * 8


def uvm_major(node):
    return int(node.run("stat -c %t /dev/nvidia-uvm").stdout, 16)


@pytest.mark.extended
def test_control_the_reboot_check_fails_when_our_unit_is_masked(node):
    node.run("systemctl mask gpu-node.service")
    node.reboot()
    with pytest.raises(AssertionError, match="containerd started with no spec"):
        checks.assert_spec_was_right_before_containerd(node)
    assert plays.play(node).changed
    node.reboot()
    checks.assert_spec_was_right_before_containerd(node)


def test_a_slow_driver_and_a_new_uvm_major(node):
    moved = uvm_major(node) - 1
    node.configure(load_delay=8, uvm_major=moved)
    node.power_cycle()
    node.configure(load_delay=0)
    assert "Waiting for the driver" in node.run("journalctl -b -u gpu-node").stdout
    checks.assert_spec_was_right_before_containerd(node)
    assert uvm_major(node) == moved
    assert node.run(f"readlink -f /dev/char/{moved}:0").stdout == "/dev/nvidia-uvm\n"
    assert_proved(node)


@pytest.mark.extended
def test_a_driver_later_than_the_wait_is_picked_up_afterwards(node):
    plays.module(node, "_gpu_node", boot_wait=2)
    node.configure(load_delay=3600)
    node.reboot()
    assert node.run("systemctl is-active containerd").stdout == "active\n"
    assert checks.offered(node) == set()
    node.configure(load_delay=0)
    node.run("nvidia-smi -L")
    checks.eventually(lambda: checks.offered(node) == uuids(node))
    assert_proved(node)
    checks.eventually(lambda: node.run("systemctl --failed --no-legend").stdout == "")


@pytest.mark.extended
@pytest.mark.parametrize("state", ["lost", "gone", "hung"])
def test_with_a_dead_gpu_containerd_starts_and_the_others_are_offered(node, state):
    dead = node.gpus[5]
    node.configure(gpu_states={dead["pci_address"]: state})
    try:
        with limits.shortened(node, "gpu/nvml.py", "TIMEOUT", 4):
            node.reboot()
        assert node.run("systemctl is-active containerd").stdout == "active\n"
        assert checks.offered(node) == uuids(node) - {dead["uuid"]}
        assert dead["pci_address"] in node.run("journalctl -b -u gpu-node").stdout
    finally:
        node.configure(gpu_states={})
        node.reboot()


@pytest.mark.extended
def test_a_daemon_that_hangs_delays_containerd_only_for_a_while(node):
    hang = "/etc/systemd/system/nvidia-fabricmanager.service.d/hang.conf"
    node.write(hang, "[Service]\nExecStartPre=/bin/sleep 3600\nTimeoutStartSec=infinity\n")
    try:
        waiting = "systemctl is-active nvidia-fabricmanager containerd"
        with limits.shortened(node, "boot/units.py", "DAEMON_SECONDS", 3):
            node.run("systemctl reboot", check=False)
            checks.eventually(lambda: node.run(waiting, check=False).stdout.split() == ["activating", "active"])
        checks.assert_spec_was_right_before_containerd(node)
    finally:
        node.run(f"rm {hang}")
        node.power_cycle()


@pytest.mark.extended
def test_a_daemons_socket_is_followed(node):
    def mounted():
        return b"nvidia-persistenced/socket" in node.read(checks.SPEC)

    node.run("systemctl stop nvidia-persistenced")
    checks.eventually(lambda: not mounted())
    node.run("systemctl start nvidia-persistenced")
    checks.eventually(mounted)


@pytest.mark.extended
def test_a_library_package_is_followed_once_the_package_manager_is_done(node):
    library = f"/usr/lib/x86_64-linux-gnu/libnvidia-extra.so.{DEFAULT}"
    node.write(
        "/tmp/extra/DEBIAN/control", "Package: extra\nVersion: 1\nArchitecture: all\nDescription: x\nMaintainer: x\n"
    )
    node.write(
        "/tmp/extra/DEBIAN/postinst", f"#!/bin/sh\nsleep 6\ngrep -c extra {checks.SPEC} > /tmp/early\nexit 0\n", 0o755
    )
    node.run(f"install -D {library.replace('extra', 'gpucomp')} /tmp/extra{library}")
    # A busy /tmp, where a watched path is absent, must not cost the event.
    node.run("systemd-run timeout 9 sh -c 'while :; do touch /tmp/busy; rm /tmp/busy; sleep 0.01; done'")
    # Nor must a change that comes when the refresh has done its work and has yet to end.
    node.write("/run/systemd/system/gpu-node-refresh.service.d/slow.conf", "[Service]\nExecStartPost=/bin/sleep 3\n")
    node.run("systemctl daemon-reload")
    node.run("dpkg-deb -b /tmp/extra /tmp/extra.deb && dpkg -i /tmp/extra.deb")
    assert node.read("/tmp/early") == b"0\n"
    checks.eventually(lambda: library.encode() in node.read(checks.SPEC))
    checks.eventually(lambda: node.run("systemctl show -P SubState gpu-node-refresh").stdout == "start-post\n")
    node.run("dpkg -r extra; rm -r /run/systemd/system/gpu-node-refresh.service.d; systemctl daemon-reload")
    checks.eventually(lambda: library.encode() not in node.read(checks.SPEC))


def test_the_spec_follows_a_new_driver_with_no_play(node):
    older = f"$({STACK} | grep -v -e fmdrv -e direct | sed 's/$/=595.91.07-1/') nvidia-fabricmanager=595.91.07-1"
    node.run(f"apt-get install -y --allow-change-held-packages --allow-downgrades {older} nvidia-fabricmanager-direct-")
    node.configure(uvm_major=uvm_major(node) - 2)
    node.run(
        "systemctl stop nvidia-persistenced nvidia-fabricmanager; rmmod nvidia_uvm; rmmod nvidia; "
        "modprobe nvidia; systemctl start nvidia-persistenced nvidia-fabricmanager"
    )
    checks.eventually(lambda: b"libcuda.so.595.91.07" in node.read(checks.SPEC))
    assert DEFAULT.encode() not in node.read(checks.SPEC)
    assert_proved(node)
