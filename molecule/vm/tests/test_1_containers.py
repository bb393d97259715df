"""The device filter of cgroup v2, which is a BPF program that runc and systemd both load."""

import pytest

DENIED = "Operation not permitted"


@pytest.fixture(scope="module")
def job(node):
    with node.start_job("second-gpu", node.gpus[1]) as running:
        yield running


def test_the_node_has_cgroup_v2_udev_and_loaded_modules(node):
    assert node.out("stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs"
    assert node.out("systemctl is-active systemd-udevd") == "active"
    assert node.out("findmnt --noheadings --output FSTYPE --target /sys/module/nvidia/holders/nvidia_uvm") == "sysfs"


def test_a_container_can_open_its_own_gpu_and_no_other(node, job):
    assert job.access() == [DENIED, "opened"]
    assert job.listed() == [node.gpus[1]["uuid"]]


def test_a_container_keeps_its_gpu_across_a_daemon_reload(node, job):
    node.run("systemctl daemon-reload")
    assert job.access() == [DENIED, "opened"]
    assert job.listed() == [node.gpus[1]["uuid"]]


def test_a_container_would_lose_a_gpu_that_systemd_does_not_know_of(node, job):
    """This is the control for the test above: here systemd does enforce its own list of devices."""
    assert "/dev/char/195:1 " in node.out(f"systemctl show --property=DeviceAllow {job.scope}")
    node.run(f"systemctl set-property --runtime {job.scope} DeviceAllow= DeviceAllow='char-* m'")
    node.run("systemctl daemon-reload")
    assert job.access() == [DENIED, DENIED]
