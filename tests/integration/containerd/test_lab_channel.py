"""The rig's commands go through a channel, which has to behave as `docker exec` does."""

import subprocess

import pytest
from lab import LabError, Node

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def node():
    with Node.create("channel", hardware="none") as made:
        made.keep_channel()
        yield made


@pytest.mark.parametrize(
    "command",
    ["cat; echo err >&2; exit 3", "printf 'a\\r\\nb'", "kill -9 $$", "env | sort; pwd; umask", "sleep 60 & echo left"],
)
def test_a_command_gives_the_same_result(node, command):
    results = [each.run(command, check=False, input="x" * 300_000) for each in (node, Node(node.name))]
    through, plain = ((result.returncode, result.stdout, result.stderr) for result in results)
    assert through == plain


def test_it_goes_on_after_a_failure_a_timeout_and_a_boot_by_someone_else(node):
    with pytest.raises(LabError, match="No such file"):
        node.read("/absent")
    with pytest.raises(subprocess.TimeoutExpired):
        node.run("sleep 1; echo late", timeout=0.1)
    assert node.run("echo next").stdout == "next\n"
    Node(node.name).power_cycle()
    node.run("echo once >> /root/count")
    assert node.read("/root/count") == b"once\n"
    assert node.run("ps -o comm= $PPID").stdout == "python3\n"
