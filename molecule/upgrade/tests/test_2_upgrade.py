"""The playbook `upgrade`. The tests follow one another."""

from functools import partial

import pytest
from harness import clusters, fleets, kills, upgrades
from harness.upgrades import NEW, OLD, assert_serves


@pytest.fixture
def upgrade(cluster, nodes):
    return partial(clusters.play, cluster, list(nodes.values()), playbook=upgrades.PLAYBOOK, gpu_serial=2)


def assert_in_service(cluster, nodes, versions, cordoned=()):
    assert (fleets.cordoned(cluster), fleets.claimed(cluster)) == (set(cordoned), set())
    fleets.wait_until_whole(cluster)
    for name, version in versions.items():
        assert_serves(nodes[name], version)
        assert cluster.get("node", name)["metadata"]["labels"]["nvidia.com/cuda.driver-version.full"] == version
        (holder,) = fleets.pods_on(cluster, name, "holder")
        assert cluster.kubectl("logs", holder["metadata"]["name"]).stdout.strip() == version


def test_a_bad_driver_stops_at_the_canary_which_ends_working_on_the_old_one(cluster, nodes, upgrade):
    for node in nodes.values():
        node.configure(bad_drivers={NEW: "cuda"})
    with fleets.Watch(cluster) as watch:
        run = upgrade(check=False)
    for node in nodes.values():
        node.configure(bad_drivers=None)
    assert run.code and f"back in service with what it had: driver {OLD}" in run.text, run
    assert watch.cordons == [set(), {"fleet1"}, set()]
    assert min(watch.ready) >= fleets.BUDGET
    assert_in_service(cluster, nodes, dict.fromkeys(nodes, OLD))


def test_the_fleet_upgrades_within_its_budget_and_keeps_somebody_elses_cordon(cluster, nodes, upgrade):
    bystanders = {pod["metadata"]["uid"] for pod in cluster.get("pods", "--selector=app=bystander")}
    cluster.kubectl("cordon", "second.example")
    with fleets.Watch(cluster) as watch:
        assert upgrade().steps.count("2 proved") == 3
        assert upgrade().changed == 0
    # The first two are the canaries of Debian and of Ubuntu.
    assert [each - {"second.example"} for each in watch.cordons] == [set(), {"fleet1"}, set(), {"fleet3"}, set()]
    assert min(watch.ready) == fleets.BUDGET
    assert_in_service(cluster, nodes, dict.fromkeys(nodes, NEW), cordoned={"second.example"})
    assert {pod["metadata"]["uid"] for pod in cluster.get("pods", "--selector=app=bystander")} == bystanders
    cluster.kubectl("uncordon", "second.example")


@pytest.mark.extended
def test_a_run_whose_controller_was_killed_is_finished_by_the_next(cluster, nodes, upgrade):
    def to_the_other_version():
        version = OLD if upgrades.loaded(nodes["fleet1"]) == NEW else NEW
        return version, partial(upgrade, gpu_hosts="fleet1", nvidia_driver_package_version=version)

    for moment in kills.chosen(kills.tasks_of(to_the_other_version()[1]), 1):
        version, play = to_the_other_version()
        kills.kill(play, moment)
        play()
        assert_in_service(cluster, nodes, {"fleet1": version})
