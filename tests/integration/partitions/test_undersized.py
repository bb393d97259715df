"""A node with MIG instances that have too few multiprocessors, and a gpu-node program that makes them so."""

import pytest
from harness import checks, partitions, plays, snapshots, upgrades

pytestmark = pytest.mark.extended

LAYOUT = [{"gpus": [0], "profiles": {"1g.20gb": 2, "3g.40gb": 1}}]
WHOLE = [("1g.20gb", 7, 26), ("1g.20gb", 7, 26), ("3g.40gb", 2, 60)]
PROGRAM = "/usr/local/bin/gpu-node"
HOLD = "import os, time; os.open('/dev/nvidia0', os.O_PATH); open('/run/holding', 'w'); time.sleep(600)"


@pytest.fixture
def node():
    with snapshots.provisioned("undersized", "debian13", "2xh100", nvidia_mig_layout=LAYOUT) as node:
        assert sizes(node) == WHOLE
        partitions.by_hand(node, "remake 1g.20gb 0")
        node.run("gpu-node apply")
        yield node


def sizes(node):
    return sorted(partitions.compute_profiles(node).values())


def test_upgrade_corrects_them_but_not_under_work(node):
    before = partitions.compute_profiles(node)
    node.run(f'systemd-run --collect --unit=job python3 -c "{HOLD}"; until [ -e /run/holding ]; do sleep 0.1; done')
    assert "The GPUs are held by" in upgrades.failure(node)
    assert partitions.compute_profiles(node) == before
    node.run("systemctl stop job")

    node.run(f"echo >> {PROGRAM}")
    assert "too few multiprocessors" in upgrades.upgrade(node).text
    after = partitions.compute_profiles(node)
    assert sorted(after.values()) == WHOLE
    assert [before[uuid][0] for uuid in before if uuid in after] == ["3g.40gb"]
    assert checks.offered(node) == {*after, node.gpus[1]["uuid"]}
    assert not node.read(PROGRAM).endswith(b"\n"), "the next boot would run the program that made them"
    upgrades.assert_finished(node)
    assert "Nothing is pending" in upgrades.upgrade(node).text


def test_site_leaves_them_and_the_next_boot_corrects_them(node):
    before = partitions.compute_profiles(node)
    assert "16 of its 26 multiprocessors" in plays.play(node, nvidia_mig_layout=LAYOUT).text
    assert partitions.compute_profiles(node) == before
    assert "mig-undersized" in node.run("gpu-node doctor --json").stdout
    node.reboot()
    assert sizes(node) == WHOLE
    assert checks.offered(node) == {*partitions.mig_devices(node), node.gpus[1]["uuid"]}
