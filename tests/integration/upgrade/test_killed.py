"""The controller dies during `site`, or during a rollback. The scenario `upgrade` covers the way forwards."""

from functools import partial

import pytest
from harness import checks, kills, plays, upgrades

pytestmark = pytest.mark.extended


def outcome(node):
    configs = "cat /etc/containerd/config.toml /etc/containerd/conf.d/* /etc/nvidia-container-runtime/config.toml"
    units = "systemctl list-unit-files --no-legend 'gpu-node*' 'nvidia*'"
    rest = f"{configs}; {units}; ls /etc/gpu-node; dpkg --audit; systemctl is-active containerd nvidia-persistenced"
    return upgrades.packages(node), checks.spec_of(node), node.run(rest, check=False).stdout


def test_a_second_run_ends_where_an_undisturbed_one_does(bare):
    node = bare()
    tasks = kills.tasks_of(partial(plays.play, node))
    wanted = outcome(node)
    for moment in kills.chosen(tasks, 2):
        node.remove()
        node = bare()
        kills.kill(partial(plays.play, node), moment)
        assert "1 proved" in plays.play(node).text
        assert outcome(node) == wanted


def test_a_rollback_is_finished_by_the_next_run(node):
    node.configure(bad_drivers={upgrades.NEW: "load"})
    play = partial(upgrades.upgrade, node, check=False)
    tasks = kills.tasks_of(play)
    turning = next(index for index, (_key, name, _seconds) in enumerate(tasks) if "revert" in name)
    for moment in kills.chosen(tasks[turning:], 1):
        kills.kill(play, moment)
        assert "back in service" in upgrades.failure(node)
        upgrades.assert_serves(node, upgrades.OLD)
