"""The commands of the CI examples, against a lab node."""

from xml.etree import ElementTree

import pytest
import yaml
from harness import ROOT
from lab import write_inventory

pytestmark = pytest.mark.extended

EXAMPLES = ROOT / "examples/ci"


def github(job):
    steps = yaml.safe_load((EXAMPLES / f"github/gpu-{job}.yml").read_text())["jobs"][job]["steps"]
    return [(step["run"], step.get("env", {})) for step in steps if "ansible-playbook" in step.get("run", "")]


def gitlab(job):
    found = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())[job]
    return [("\n".join(found["script"]), found["variables"])]


@pytest.mark.parametrize("steps_of", [github, gitlab])
def test_drift_fails_until_a_rollout(steps_of, ready, shell, tmp_path):
    node = ready()
    write_inventory(tmp_path / "inventory/hosts.yml", [node])

    def job(name):
        """Whether it passed, and the failures in each JUnit file."""
        shell("rm -rf results")
        codes = [shell(run, False, **{**env, "PLAYBOOK": "site"}).returncode for run, env in steps_of(name)]
        results = (ElementTree.parse(path) for path in sorted(tmp_path.glob("results/*.xml")))
        return not any(codes), [len(each.findall(".//failure")) for each in results]

    node.run("apt-mark unhold libcuda1")
    assert job("drift") == (False, [0, 1])
    assert job("rollout") == (True, [0, 0])
    assert job("drift") == (True, [0, 0])
