"""NVIDIA_VISIBLE_DEVICES=none, which NVIDIA's runtime in CDI mode looks up as the device nvidia.com/gpu=none."""

import json
import re

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import default_kind
from harness.simulation import Simulation


@pytest.mark.parametrize("generator", ["native", "nvidia-ctk"])
def test_a_container_that_asks_for_none_starts_with_the_driver_and_no_gpu(generator):
    with Simulation("ubuntu-t4", "--toolkit") as node:
        assert not node.module("cdi_spec", generator=generator)["failed"]
        node.write("/run/bundle/config.json", json.dumps({"process": {"env": ["NVIDIA_VISIBLE_DEVICES=none"]}}))
        node.write("/etc/nvidia-container-runtime/config.toml", '[nvidia-container-runtime]\nmode = "cdi"\n')
        node.write("/run/bin/runc", "#!/bin/sh\n", "755")
        node.run("PATH=/run/bin:$PATH nvidia-container-runtime create --bundle /run/bundle sidecar")
        config = json.loads(node.read("/run/bundle/config.json"))
    assert not [
        each for each in config["linux"]["devices"] if re.match(r"/dev/(nvidia\d|nvidia-caps|dri)", each["path"])
    ]
    assert any("libcuda.so" in mount["destination"] for mount in config["mounts"])
    assert "NVIDIA_VISIBLE_DEVICES=void" in config["process"]["env"]


def test_none_does_not_count_as_a_gpu_of_its_kind():
    assert default_kind.names("nvidia.com/gpu", ["nvidia.com/gpu=all", "nvidia.com/gpu=none"]) == {"all"}
