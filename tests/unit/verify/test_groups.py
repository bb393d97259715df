"""Containers that devices share still show a wrong entry of any one device."""

import itertools
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi.devices import Device
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import groups

BOARDS = [[0], [0] * 2, [0] * 5, [0] * 8, [0] * 16, [7], [3, 0], [7, 7, 2, 1, 0, 0], [4] * 8]


def board(counts):
    """Return the devices of GPUs that have these numbers of MIG devices."""
    found = []
    for minor, count in enumerate(counts):
        gpu = SimpleNamespace(uuid=f"GPU-{minor}", minor=minor)
        found += [Device(gpu, SimpleNamespace(uuid=f"MIG-{minor}-{slot}")) for slot in range(count)] or [Device(gpu)]
    return found


def needs(device):
    return {f"nvidia{device.gpu.minor}", *([f"cap-{device.uuid}"] if device.mig else [])}


def suspects(devices, wrong):
    """Return the suspects where the entries in `wrong` give those nodes instead of their own."""
    views = []
    for group in groups.for_containers(devices):
        given = set().union(*(wrong.get(device.uuid, needs(device)) for device in group.members))
        visible = [device.uuid for device in devices if needs(device) <= given]
        views.append((group, {"nodes": [node for node in given if node.startswith("nvidia")], "visible": visible}))
    return groups.suspects(views)


@pytest.mark.parametrize(("counts", "containers"), [([0], 1), ([0] * 4, 4), ([0] * 8, 5), ([7], 7), ([7] * 16, 13)])
def test_each_device_is_tested_once_in_few_containers(counts, containers):
    devices = board(counts)
    found = groups.for_containers(devices)
    assert len(found) == containers
    assert sorted(each.uuid for group in found for each in group.tested) == sorted(each.uuid for each in devices)
    assert all(device in group.members for group in found for device in group.tested)
    assert max(len(group.tested) for group in found) <= 16


@pytest.mark.parametrize("counts", BOARDS)
def test_a_sound_spec_has_no_suspect(counts):
    assert not suspects(board(counts), {})


@pytest.mark.parametrize("counts", BOARDS)
def test_a_leak_or_a_swap_between_any_two_devices_shows(counts):
    devices = board(counts)
    for one, other in itertools.permutations(devices, 2):
        assert suspects(devices, {one.uuid: needs(one) | needs(other)}) >= {one.uuid, other.uuid}
        assert suspects(devices, {one.uuid: needs(other), other.uuid: needs(one)}) >= {one.uuid, other.uuid}


@pytest.mark.parametrize("counts", BOARDS)
def test_one_node_too_few_or_too_many_shows(counts):
    devices = board(counts)
    for device in devices:
        for node in {f"nvidia{minor}" for minor in range(len(counts) + 1)} | needs(device):
            assert device.uuid in suspects(devices, {device.uuid: needs(device) ^ {node}})


def test_an_entry_that_others_make_up_for_is_a_suspect():
    empty, *others = devices = board([0] * 8)
    wrong = {device.uuid: needs(device) | needs(empty) for device in others}
    assert empty.uuid in suspects(devices, {**wrong, empty.uuid: set()})


@pytest.mark.parametrize(
    "view", [None, {"nodes": [], "error": "no NVML"}, {"nodes": ["nvidia0"], "visible": ["GPU-0"], "masked": True}]
)
def test_a_container_that_tells_too_little_clears_nobody(view):
    assert groups.suspects([(groups.alone(board([0])[0]), view)]) == {"GPU-0"}
