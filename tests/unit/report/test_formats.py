"""The report's table, JSON, CSV and JUnit results, and its input."""

import csv
import json
import os
from xml.etree import ElementTree

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from harness import recorded

THREE = list(recorded.fleet(3))


def test_the_table_has_the_worst_first_and_marks_drift(report):
    table = report(nodes=THREE[::-1])["table"]
    assert [line.split()[:2] for line in table[1:4]] == [
        ["gpu-1", "error"],
        ["gpu-2", "unreachable"],
        ["gpu-3", "healthy"],
    ]
    assert "580.142 open*" in table[1] and "*" not in table[3] and "No route to host" in table[2]
    assert table[-2:] == [
        "* Driver differs: 580.178.04 open on 1, 580.142 open on 1",
        "Nodes: 1 error, 1 unreachable, 1 healthy.",
    ]


@pytest.mark.parametrize(
    ("told", "passes"),
    [
        ({"diagnosis": recorded.diagnosis()}, {"error", "warning", "never"}),
        ({"diagnosis": recorded.diagnosis(findings=[recorded.XID])}, {"error", "never"}),
        ({"diagnosis": recorded.diagnosis(findings=recorded.FAULTS)}, {"never"}),
        ({"diagnosis": {**recorded.diagnosis(), "unchecked": [{"check": "MIG", "reason": "No."}]}}, {"never"}),
        ({"unreachable": "No route"}, {"never"}),
    ],
)
def test_what_fails_ci(report, tmp_path, told, passes):
    for level in ("error", "warning", "never"):
        assert report(nodes=[{"host": "a", **told}], fail_on=level)["passed"] == (level in passes)
        suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
        bad = int(suite.get("failures")) + int(suite.get("errors"))
        assert bad == len(suite.findall("*/*[@type]")) == (level.replace("never", "error") not in passes)


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "-2", "@SUM(A1)", '\t=a,"b"\r\n=c', "a\x00\x1b[2J\ud800"])
def test_names_stay_text(report, tmp_path, name):
    table = report(nodes=[{"host": name, "diagnosis": recorded.diagnosis(count=1, name=name)}])["table"]
    with open(tmp_path / "report.csv", newline="") as stream:
        (row,) = csv.DictReader(stream)
    assert row["node"] == row["gpu"] and row["node"][0] not in "=+-@\t" and row["status"] == "healthy"
    assert all(line.isprintable() for line in table) and len(table) == 4
    assert ElementTree.parse(tmp_path / "report.xml").find("*/testcase").get("name")


def test_a_report_can_be_made_again_from_its_json_and_from_newer_diagnoses(report, tmp_path):
    first = report(nodes=THREE)
    assert report(records=[str(tmp_path / "report.json")], dest=None)["table"] == first["table"]
    (tmp_path / "new").mkdir()
    text = json.dumps(recorded.diagnosis(), indent=1).replace("\n", "\r\n")
    (tmp_path / "new/gpu-2.JSON").write_text(text, encoding="utf-8-sig")
    assert report(records=[str(tmp_path / "report.json"), str(tmp_path / "new")])["counts"]["healthy"] == 2


def test_check_mode_writes_nothing(report, tmp_path):
    assert report(check=True, nodes=THREE)["table"] and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        ("", "is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("{}", "'system' is missing"),
        ("[]", "neither the doctor's result nor a report"),
        ('{"nodes": [], "format": 2}', "has the format 2"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_record_is_refused_by_name(report, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "gpu-9.json").write_text(content)
    with pytest.raises(GpuError, match=f"gpu-9.json .*{cause}"):
        report(records=[str(tmp_path / "gpu-9.json")])
    assert not list(tmp_path.glob("report.*"))


def test_no_node_is_a_failure(report, tmp_path):
    with pytest.raises(GpuError, match="no node"):
        report(records=[str(tmp_path)])


@pytest.mark.parametrize(("umask", "mode"), [(0o077, 0o600), (0o027, 0o640), (0o002, 0o664)])
def test_the_files_follow_the_umask_also_over_an_earlier_report(report, tmp_path, umask, mode):
    report(nodes=THREE)
    before = os.umask(umask)
    try:
        report(nodes=THREE)
    finally:
        assert os.umask(before) == umask
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {mode}
