"""The GitHub workflow's matrix of cores. test_tiers.py holds its matrix of parts to the Makefile."""

import yaml
from harness import ROOT

JOBS = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text())["jobs"]


def test_sanity_runs_from_the_oldest_supported_core_on_and_each_has_its_ignore_file():
    cores = JOBS["sanity"]["strategy"]["matrix"]["core"]
    assert yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["requires_ansible"] == f">={cores[0]}.0"
    assert sorted(path.name for path in ROOT.glob("tests/sanity/*")) == [f"ignore-{core}.txt" for core in cores]
