"""The mig and vfio modules among a node's daemons, containers and units. The tests follow one another."""

import pytest
from harness import checks, partitions, plays
from integration.runtimes.by_hand import Modules
from lab import Node, hardware

FIRST, SECOND = "0000:07:00.0", "0000:0f:00.0"
RECORD = "/etc/gpu-node/partitions.json"
HOLD = "import os, time; os.open('/dev/nvidia{}', os.O_PATH); open('/run/holding', 'w'); time.sleep(600)"


@pytest.fixture(scope="module")
def modules():
    board = hardware.load("8xa100")
    with Node.create("mig-node", "debian13", {**board, "gpus": board["gpus"][:2]}) as node:
        plays.play(node)
        yield Modules(node)


@pytest.fixture
def node(modules):
    return modules.node


@pytest.fixture
def hold(node):
    """Starts a program of some name that keeps a GPU open."""

    def start(name, index):
        node.run(f"rm -f /run/holding; ln -sf /usr/bin/python3 /srv/{name}")
        node.run(f'systemd-run --collect --unit=holder /srv/{name} -c "{HOLD.format(node.gpus[index]["minor"])}"')
        node.run("until [ -e /run/holding ]; do sleep 0.1; done", timeout=30)

    yield start
    node.run("systemctl stop holder")


def first(**entry):
    return [{"gpus": [0], **entry}]


def offers_what_exists(node):
    return checks.offered(node) == {*partitions.mig_devices(node), node.gpus[1]["uuid"]}


def test_the_daemons_are_paused_for_the_mode_and_the_spec_follows_at_once(modules, node):
    modules.succeeds("mig", layout=first(profiles={"3g.20gb": 2}))
    assert len(partitions.mig_devices(node)) == 2 and offers_what_exists(node)
    node.run("systemctl is-active nvidia-persistenced && systemctl is-active nvidia-fabricmanager")


@pytest.mark.extended
def test_the_mode_changes_beside_a_job_on_another_gpu_with_the_fabric_manager_running(modules, node, hold):
    hold("trainer", 1)
    started = modules.start_of("nvidia-fabricmanager")
    modules.succeeds("mig", layout=first(enabled=False))
    assert not partitions.mig_devices(node)
    modules.succeeds("mig", layout=first(profiles={"2g.10gb": 3}))
    assert "stops the fabric manager" in modules.fails("vfio", gpus=[FIRST], check_mode=True)
    assert modules.start_of("nvidia-fabricmanager") == started and offers_what_exists(node)


@pytest.mark.covers("rule 2")
def test_an_idle_container_keeps_its_instance_without_consent(modules, node):
    device = min(partitions.mig_devices(node))
    node.run(
        "mkdir -p /srv/idle/{bin,etc} && cp /bin/busybox /srv/idle/bin/sleep && ctr run --detach --null-io "
        f"--runc-binary /usr/local/bin/nvidia-container-runtime.cdi --env NVIDIA_VISIBLE_DEVICES={device} "
        "--rootfs /srv/idle idle /bin/sleep 600"
    )
    try:
        assert "the container of sleep" in modules.fails("mig", layout=first(profiles={"7g.40gb": 1}))
    finally:
        node.run("ctr tasks delete --force idle; ctr containers delete idle")
    assert device in partitions.mig_devices(node)


@pytest.mark.extended
def test_a_binding_that_fails_gives_the_layout_back(modules, node, hold):
    modules.succeeds("mig", layout=first(enabled=False))
    modules.succeeds("mig", layout=first(profiles={"3g.20gb": 2}))
    before = partitions.mig_devices(node), node.read(RECORD)
    # It has a daemon's name, but no unit that could be paused.
    hold("nvidia-persistenced", 1)
    message = modules.fails("vfio", gpus=["all"], allow_disruption=True)
    assert f"GPU {SECOND} is still held by nvidia-persiste" in message
    assert f"The earlier layout of GPU {FIRST} was restored" in message
    assert (partitions.mig_devices(node), node.read(RECORD)) == before
    assert not partitions.on_vfio(node) and offers_what_exists(node)


@pytest.mark.extended
def test_mig_parted_is_displaced_only_on_request_and_comes_back_after_a_failure(modules, node):
    unit = "nvidia-mig-manager.service"
    node.write(f"/etc/systemd/system/{unit}", "[Service]\nExecStart=true\n[Install]\nWantedBy=multi-user.target\n")
    node.run(f"systemctl enable {unit}")
    layout = first(profiles={"7g.40gb": 1})
    assert "nvidia_mig_take_over" in modules.fails("mig", layout=layout)
    node.configure(mig_create_fails=1)
    assert "was restored" in modules.fails("mig", layout=layout, take_over=True)
    node.run(f"systemctl is-enabled {unit}")
    modules.succeeds("mig", layout=layout, take_over=True)
    assert node.run(f"systemctl is-enabled {unit}", check=False).stdout == "disabled\n"


@pytest.mark.extended
def test_a_daemon_that_does_not_come_back_is_named_and_blocks_nothing(modules, node):
    unit = "/etc/systemd/system/nvidia-dcgm.service"
    node.write(unit, "[Service]\nExecStartPre=mkdir /run/only-once\nExecStart=/usr/lib/lab/run client nv-hostengine\n")
    node.run("systemctl daemon-reload && systemctl start nvidia-dcgm")
    result = modules.succeeds("mig", layout=first(enabled=False))
    assert "nvidia-dcgm.service did not start" in result["warned"]
    node.run("systemctl is-active nvidia-fabricmanager")
    assert not modules.succeeds("mig", layout=first(enabled=False))["changed"]
    node.run(f"rm {unit}; systemctl daemon-reload")


@pytest.mark.extended
def test_the_spec_of_nvidias_refresh_unit_follows_or_the_change_fails(modules, node):
    broken = "/run/systemd/system/nvidia-cdi-refresh.service.d/broken.conf"
    node.run("mv /etc/gpu-node/cdi.json /srv")
    try:
        node.write(broken, "[Service]\nExecStartPre=/bin/false\n")
        node.run("systemctl daemon-reload")
        message = modules.fails("mig", layout=first(profiles={"2g.10gb": 3}))
        assert "its CDI spec, which is now out of date" in message and "nvidia-cdi-refresh.service" in message
        node.run(f"rm {broken}; systemctl daemon-reload")
        modules.succeeds("mig", layout=first(profiles={"3g.20gb": 2}))
        assert len(partitions.mig_devices(node)) == 2 and offers_what_exists(node)
    finally:
        node.run("mv /srv/cdi.json /etc/gpu-node")


@pytest.mark.extended
def test_a_spec_that_cannot_follow_does_not_hide_the_change(modules, node):
    node.run("systemctl stop gpu-node-refresh.path; find /usr/lib -name 'libcuda.so*' -delete; ldconfig")
    assert "were changed as asked" in modules.fails("mig", layout=first(profiles={"7g.40gb": 1}))
    assert "7g.40gb" in node.read(RECORD).decode()
