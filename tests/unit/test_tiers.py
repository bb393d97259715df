"""What `make test` and `make test-all` run, and where they patch Ansible and Python."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from harness import ROOT, plays

# The rules are those of docs/contributing/development.md.
SUBJECTS = {
    *(f"rule {number}" for number in range(1, 10)),
    *("roll", "interruption", "workload switch"),
    *("apt", "dnf", "zypper"),
}
LIST_SUBJECTS = """
import json, sys, pytest

class Lister:
    def pytest_collection_finish(self, session):
        marks = [mark for item in session.items for mark in item.iter_markers("covers")]
        with open(sys.argv[1], "w") as stream:
            json.dump([subject for mark in marks for subject in mark.args], stream)

sys.exit(pytest.main(["--collect-only", "-q", "-m", "not extended", "tests/integration"], [Lister()]))
"""
FILES = sorted(ROOT.glob("tests/integration/**/test_*.py"))
SCENARIOS = {path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")}


def run(*argv):
    """Return the output of a command that has none of the settings of the run that this test is part of."""
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    done = subprocess.run(
        argv, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commands(*goals):
    """Return the commands that make would run. The lab is left out, since a dry run would install and remove it."""
    return run("make", "--dry-run", "WITH_LAB=", *goals).splitlines()


def files(lines):
    """Return the files of integration tests that these commands run, each as often as it runs."""
    words = [word for line in lines if "bin/pytest" in line for word in line.split()]
    named = [ROOT / word for word in words if word.startswith("tests/integration")]
    return sorted(file for path in named for file in FILES if file.is_relative_to(path))


def scenarios(lines):
    return sorted(re.findall(r"--scenario-name (\S+)", "\n".join(lines)))


def test_make_test_has_a_lab_test_of_each_subject(tmp_path):
    run(sys.executable, "-c", LIST_SUBJECTS, tmp_path / "subjects")
    assert set(json.loads((tmp_path / "subjects").read_text())) == SUBJECTS


def test_make_test_runs_every_folder_and_patches_only_for_them():
    lines = commands("test")
    assert files(lines) == FILES
    assert scenarios(lines) == sorted(SCENARIOS - {"dkms", "vm"})
    assert all(files([line]) for line in lines if "LAB_SHORTCUTS=yes" in line)


def test_the_parts_of_make_test_all_run_everything_once_and_unpatched():
    lines = commands("test-all")
    assert files(lines) == FILES
    assert scenarios(lines) == sorted(SCENARIOS)
    assert [line for line in lines if "tests/unit" in line] and [line for line in lines if "ansible-lint" in line]
    assert not [line for line in lines if "LAB_SHORTCUTS=yes" in line or "not extended" in line]


def test_the_weekly_workflow_runs_every_part():
    workflow = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text())
    parts = " ".join(workflow["jobs"]["test-all"]["strategy"]["matrix"]["part"])
    assert commands("test-all", f"PART={parts}") == commands("test-all")


def test_no_scenario_can_be_patched():
    shared = ROOT / ".config/molecule/config.yml"
    config = yaml.safe_load(shared.read_text())
    assert config["provisioner"]["env"] == config["verifier"]["env"] == {"LAB_SHORTCUTS": "no"}
    files = [*ROOT.glob("molecule/**/*.yml"), *ROOT.glob("molecule/**/*.py")]
    assert not [path for path in files if re.search("LAB_SHORTCUTS|harness.shortcuts", path.read_text())]


@pytest.mark.parametrize(("setting", "patched"), [(None, False), ("no", False), ("yes", True)])
def test_ansible_is_patched_only_on_request(monkeypatch, tmp_path, setting, patched):
    monkeypatch.delenv("LAB_SHORTCUTS", raising=False)
    if setting:
        monkeypatch.setenv("LAB_SHORTCUTS", setting)
    monkeypatch.setattr(plays.forked, "AVAILABLE", True)
    monkeypatch.setattr(plays.forked, "run", lambda *_arguments: (0, "forked"))
    assert (plays.play([], "--version").output == "forked") == patched
    assert ("shortcuts" in plays.command([], tmp_path)[1]["ANSIBLE_CALLBACK_PLUGINS"]) == patched
