"""Which compute instance fills a GPU instance, and what becomes of one that has too few multiprocessors."""

import json
import sys

import pytest
from harness import partitions
from harness.simulated_node import FIRST, SimulatedNode, ids, told
from lab import hardware

RECORD = "/etc/gpu-node/partitions.json"
LAYOUT = [{"gpus": [0], "profiles": {"1g.20gb": 1, "3g.40gb": 1}}]
# As release 0.3.0 wrote it for that layout.
INSTANCES = [{"profile": "1g.20gb", "start": 2, "compute": [1]}, {"profile": "3g.40gb", "start": 4, "compute": [3]}]
RELEASED = {"mig": True, "instances": INSTANCES, "functions": None, "mixed_sizes": False, "vgpus": None}


def devices(node):
    return partitions.compute_profiles(node, sys.executable)


def mig(node, layout, **arguments):
    result = node.module("mig", layout=layout, allow_transient=True, **arguments)
    assert not result["failed"], result["msg"]
    return result


@pytest.mark.parametrize(
    ("model", "profiles", "expected"),
    [
        ("h100", {"1g.20gb": 1, "1g.10gb": 1, "1c.3g.40gb": 3}, {"1g.20gb": (7, 26), "1g.10gb": (0, 16)}),
        ("b200", {"1g.45gb": 1}, {"1g.45gb": (7, 30)}),
        ("b200", {"7g.180gb": 1}, {"7g.180gb": (4, 148)}),
        ("a100", {"1g.10gb": 1}, {"1g.10gb": (0, 14)}),
    ],
)
def test_a_whole_instance_gets_the_most_multiprocessors(model, profiles, expected):
    with SimulatedNode({"gpus": [hardware.gpu(model, 0)]}) as node:
        mig(node, profiles)
        made = devices(node).values()
    assert len(made) == sum(profiles.values())
    assert {name: (number, count) for name, number, count in made if name in expected} == expected


@pytest.fixture
def undersized():
    """An H100 whose 1g.20gb has compute profile 0."""
    with SimulatedNode("2xh100") as node:
        mig(node, LAYOUT)
        partitions.by_hand(node, "remake 1g.20gb 0", sys.executable)
        node.write(RECORD, json.dumps({"format": 1, "gpus": {FIRST: RELEASED}}))
        yield node


def test_an_undersized_instance_is_named_and_stays_under_work(undersized):
    node, before = undersized, devices(undersized)
    node.configure(busy=list(before))
    result = mig(node, LAYOUT, allow_disruption=True)
    assert not result["repartitioned"] and "16 of its 26 multiprocessors" in json.dumps(result["warnings"])
    assert node.gpu_node("apply").returncode == 0
    assert devices(node) == before

    diagnosis = node.doctor()
    (found,) = (each for each in diagnosis["findings"] if each["id"] == "mig-undersized")
    assert found["evidence"] == [f"{FIRST}: MIG instance 1g.20gb at slice 2 has 16 of its 26 multiprocessors"]
    assert (found["severity"], found["repair"]["playbook"]) == ("warning", "upgrade")
    assert "layout-drift" not in ids(diagnosis), told(diagnosis)

    node.run(f"rm {RECORD}")
    (found,) = (each for each in node.doctor()["findings"] if each["id"] == "mig-undersized")
    assert found["repair"] is None and "nvidia_mig_layout" in found["fix"]


def test_the_released_record_gives_whole_instances_once_the_gpu_has_lost_its_own(undersized):
    node = undersized
    node.run(f"nvidia-smi --gpu-reset -i {FIRST}")
    assert node.gpu_node("apply").returncode == 0
    assert sorted(devices(node).values()) == [("1g.20gb", 7, 26), ("3g.40gb", 2, 60)]
    assert "mig-undersized" not in ids(node.doctor())
