"""A DGX, whose management daemons keep every GPU open. The tests follow one another."""

import pytest
from harness import partitions, plays, upgrades
from integration.runtimes.by_hand import Modules
from lab import Node, hardware
from lab.packages import vgpu

# As on DGX OS, nvsm.service does nothing itself, and the others are part of it.
NVSM = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n[Install]\nWantedBy=multi-user.target\n"
CLIENT = "[Service]\nType=notify\nExecStart=/usr/lib/lab/run client {}\n[Install]\nWantedBy={}\n"
UNITS = {
    "nvsm": NVSM,
    "nvsm-core": "[Unit]\nPartOf=nvsm.service\n" + CLIENT.format("nvsm_core", "nvsm.service"),
    "dcgm-exporter": CLIENT.format("dcgm-exporter", "multi-user.target"),
}
HOLD = "import os, time; os.open('/dev/nvidia0', os.O_PATH); time.sleep(600)"


@pytest.fixture(scope="module")
def modules():
    board = hardware.load("8xa100")
    with Node.create("dgx", "debian13", {**board, "gpus": board["gpus"][:2]}) as node:
        plays.play(node)
        for name, text in UNITS.items():
            node.write(f"/etc/systemd/system/{name}.service", text)
        node.run(f"systemctl enable --now {' '.join(UNITS)}")
        yield Modules(node)


def assert_running(node, *names):
    for name in names:
        node.run(f"systemctl is-active {name} && systemctl is-enabled {name}")


def test_only_the_monitors_stop_for_a_change_of_mode(modules):
    daemons = [modules.start_of(unit) for unit in ("nvidia-fabricmanager", "nvidia-persistenced")]
    modules.succeeds("mig", layout=[{"gpus": [0], "profiles": {"3g.20gb": 2}}])
    assert len(partitions.mig_devices(modules.node)) == 2
    assert [modules.start_of(unit) for unit in ("nvidia-fabricmanager", "nvidia-persistenced")] == daemons
    assert_running(modules.node, *UNITS)


@pytest.mark.extended
def test_a_persistence_daemon_that_blocks_the_reset_stops_too(modules):
    node, drop_in = modules.node, "/etc/systemd/system/nvidia-persistenced.service.d/holding.conf"
    node.run("ln -s /usr/bin/python3 /srv/nvidia-persistenced")
    node.write(drop_in, f'[Service]\nType=exec\nExecStart=\nExecStart=/srv/nvidia-persistenced -c "{HOLD}"\n')
    node.run("systemctl daemon-reload && systemctl restart nvidia-persistenced")
    fabric = modules.start_of("nvidia-fabricmanager")
    modules.succeeds("mig", layout=[{"enabled": False}])
    assert modules.start_of("nvidia-fabricmanager") == fabric
    assert_running(node, "nvidia-persistenced", *UNITS)
    node.run(f"rm {drop_in} && systemctl daemon-reload && systemctl restart nvidia-persistenced")


@pytest.mark.extended
def test_an_upgrade_does_not_take_them_for_work(modules):
    started = modules.start_of("nvsm-core")
    upgrades.upgrade(modules.node, nvidia_upgrade_force=True)
    assert modules.start_of("nvsm-core") != started
    assert_running(modules.node, *UNITS)


@pytest.mark.extended
def test_they_stop_while_the_driver_is_replaced_and_stay_enabled(modules):
    node = modules.node
    modules.succeeds("_gpu_workload", workload="vm-vgpu")
    node.run("test ! -e /sys/module/nvidia")
    modules.succeeds("vgpu_manager", src=vgpu.DEB, checksum=node.run(f"sha256sum {vgpu.DEB}").stdout[:64])
    modules.succeeds("vgpu", layout=[{"types": {}}])
    assert_running(node, *UNITS)


@pytest.mark.extended
def test_nvsm_runs_on_when_every_gpu_is_passed_through(modules):
    modules.succeeds("_gpu_workload", workload="vm-passthrough")
    modules.succeeds("vfio", gpus=["all"])
    assert len(partitions.on_vfio(modules.node)) == 2 + 6
    assert_running(modules.node, "nvsm", "nvsm-core")
    assert "NVSwitches" not in modules.succeeds("gpu_verify")["warned"]
    modules.node.reboot()
    assert len(partitions.on_vfio(modules.node)) == 2 + 6
    modules.succeeds("vfio", leave_nvswitches=True)
    assert "The NVSwitches stay with this host" in modules.succeeds("gpu_verify")["warned"]
