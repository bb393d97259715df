"""The roles' declared interface."""

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.filter._misspelt import misspelt
from harness import ROOT


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*")), ids=lambda path: path.name)
def test_the_documented_defaults_are_the_real_ones(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    assert {name: option["default"] for name, option in options.items()} == defaults


def test_near_misses_are_caught_and_other_peoples_variables_pass():
    assert "did you mean nvidia_driver_flavour?" in misspelt(["nvidia_driver_flavor"])[0]
    others = ["gpu_hosts", "gpu_count", "nvidia_driver_version", "nvidia_driver_package_state", "nvidia_driver_branch"]
    assert misspelt(others) == []
