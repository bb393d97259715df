"""Each role's README has an example play that Ansible accepts, and a link to the role's variables."""

import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from harness import ROOT, plays

ROLES = sorted(path.name for path in ROOT.glob("roles/[!_]*"))


def readme(role):
    return (ROOT / "roles" / role / "README.md").read_text()


def examples(role):
    blocks = re.findall(r"^```yaml\n(.*?)^```", readme(role), re.MULTILINE | re.DOTALL)
    return [play for block in blocks for play in yaml.safe_load(block)]


def options(role):
    spec = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    return spec["argument_specs"]["main"].get("options", {})


@pytest.mark.parametrize("role", ROLES)
def test_the_readme_links_to_the_variables_and_its_example_sets_only_real_ones(role):
    assert f"(../../docs/reference/variables.md#{role})" in readme(role)
    assert examples(role)
    for play in examples(role):
        used = [name.removeprefix("gpunode.provision.") for name in play["roles"]]
        assert role in {*used, "gpu"}
        known = {name: option for each in ROLES for name, option in options(each).items()}
        assert ArgumentSpecValidator(known).validate(play.get("vars", {})).error_messages == []


def test_the_examples_pass_the_syntax_check(tmp_path):
    playbook = tmp_path / "examples.yml"
    playbook.write_text(yaml.safe_dump([play for role in ROLES for play in examples(role)], sort_keys=False))
    run = plays.play([], "--syntax-check", playbook=str(playbook), check=False)
    assert run.code == 0, run
