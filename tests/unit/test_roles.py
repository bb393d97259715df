"""The roles' declared interface."""

import re

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.filter._anchored import anchored
from ansible_collections.gpunode.provision.plugins.filter._misspelt import misspelt
from harness import COLLECTIONS, ROOT, plays


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*")), ids=lambda path: path.name)
def test_the_documented_defaults_are_the_real_ones(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    assert {name: option["default"] for name, option in options.items()} == defaults


def test_near_misses_are_caught_and_other_peoples_variables_pass():
    assert "did you mean nvidia_driver_flavour?" in misspelt(["nvidia_driver_flavor"])[0]
    others = ["gpu_hosts", "gpu_count", "nvidia_driver_version", "nvidia_driver_package_state", "nvidia_driver_branch"]
    assert misspelt(others) == []


def options_of(*types):
    specs = (yaml.safe_load(path.read_text()) for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    options = (each for spec in specs for each in spec["argument_specs"]["main"]["options"].items())
    return [name for name, option in options if option.get("type") in types]


def test_no_expression_takes_a_switch_without_converting_it():
    """The string "false" is true in Jinja. A switch must go to a module as it is, or through `bool`."""
    default = r"(?: \| default\([^)]*\))?"
    in_a_message = "=true|=false|, or "
    use = re.compile(rf"\b(?:{'|'.join(options_of('bool'))})\b(?!{default}(?: \| bool| }}}}| is none|{in_a_message}))")
    paths = [*ROOT.glob("roles/*/[tv]*/*.yml"), *ROOT.glob("playbooks/**/*.yml")]
    lines = (line for path in paths for line in path.read_text().splitlines() if not line.lstrip().startswith("#"))
    assert not [line for line in lines if use.search(line)]


def test_a_relative_path_starts_at_the_working_folder_only_under_our_playbooks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/me")
    ours = str(COLLECTIONS / "ansible_collections/gpunode/provision/playbooks")
    (tmp_path / "chart").mkdir()
    assert [anchored(path, ours) for path in ("", "out", "~/out", "/out")] == [
        "",
        f"{tmp_path}/out",
        "/home/me/out",
        "/out",
    ]
    assert anchored("out", "/srv/plays") == "out"
    assert anchored("chart", ours, if_present=True) == f"{tmp_path}/chart"
    assert anchored("oci://mirror/chart", ours, if_present=True) == "oci://mirror/chart"


@pytest.mark.parametrize("host", ["", "localhost"])
def test_our_playbooks_look_for_a_relative_kubeconfig_in_the_working_folder(tmp_path, monkeypatch, host):
    monkeypatch.chdir(tmp_path)
    settings = {"gke_cos_pool": "a", "gpu_kubeconfig": "absent", "gpu_kube_host": host}
    run = plays.play([], playbook="gpunode.provision.gke_cos", check=False, **settings)
    assert run.code and f"{tmp_path}/absent" in run.text, run


def test_a_loop_over_includes_leaves_item_to_the_loops_inside():
    def tasks(items):
        for task in items:
            yield task
            yield from tasks(each for part in ("block", "rescue", "always") for each in task.get(part, []))

    every = [task for path in ROOT.glob("roles/*/tasks/*.yml") for task in tasks(yaml.safe_load(path.read_text()))]
    loops = [task for task in every if "loop" in task and any("include_" in key for key in task)]
    assert loops and [task["name"] for task in loops if "loop_var" not in task.get("loop_control", {})] == []
