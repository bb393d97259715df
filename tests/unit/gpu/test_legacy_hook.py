"""Which containers lose their GPUs when systemd is reloaded."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import legacy_hook
from harness import FIXTURES

LEGACY = json.loads((FIXTURES / "oci/legacy-hook.json").read_text())


@pytest.mark.parametrize(
    ("change", "exposed"),
    [
        ({}, True),
        ({"process": {}, "mounts": [{"destination": "/var/run/nvidia-container-devices/0"}]}, True),
        ({"process": {"env": ["NVIDIA_VISIBLE_DEVICES=void"]}}, False),
        ({"hooks": {"createContainer": [{"path": "/usr/bin/nvidia-cdi-hook"}]}}, False),
        ({"linux": {"cgroupsPath": "/docker/training"}}, False),
        ({"linux": {**LEGACY["linux"], "devices": [{"path": "/dev/nvidiactl"}]}}, False),
    ],
    ids=["variable", "mounts", "no-gpu", "cdi", "cgroupfs", "declared-devices"],
)
def test_exposure(change, exposed):
    assert legacy_hook.is_exposed({**LEGACY, **change}) == exposed
