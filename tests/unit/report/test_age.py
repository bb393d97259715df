"""Which record of a host counts, and how an old one is shown."""

import csv
import json
import os
import shutil
import time
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from harness import FIXTURES, recorded
from harness.simulated_node import SimulatedNode

# Written by the code of 44a502e on a simulated node, with the kernel's name replaced. They have no times.
UNDATED = FIXTURES / "reports/format-1"


def age(path, hours):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


def send_in(path, hours, findings=(), copied=0):
    """A diagnosis that was made `hours` ago, in a file that was written `copied` hours ago."""
    made = datetime.fromtimestamp(time.time() - 3600 * hours, UTC).isoformat()
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({**recorded.diagnosis(count=1, findings=findings), "time": made}))
    age(path, copied)


def statuses(folder):
    return {each["host"]: each["status"] for each in json.loads((folder / "report.json").read_text())["nodes"]}


def test_a_report_in_the_folder_of_its_records_follows_them(report, tmp_path):
    for findings, status in (((), "healthy"), (recorded.FAULTS, "error"), ((), "healthy")):
        send_in(tmp_path / "gpu-01.json", 0, findings)
        assert report(records=[str(tmp_path)])["passed"] == (status == "healthy")
        assert statuses(tmp_path) == {"gpu-01": status}


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize(("faulty", "status"), [("a", "error"), ("b", "healthy")])
def test_neither_the_order_nor_the_time_of_a_copy_decides(report, tmp_path, order, faulty, status):
    for name, hours, copied in (("a", 2, 1), ("b", 3, 0)):
        send_in(tmp_path / name / "gpu-01.json", hours, recorded.FAULTS if name == faulty else (), copied)
    report(records=[str(tmp_path / name) for name in order])
    assert statuses(tmp_path) == {"gpu-01": status}


def test_an_old_record_fails_the_report_and_is_marked_in_every_format(report, tmp_path):
    send_in(tmp_path / "in/old.json", 75)
    send_in(tmp_path / "in/broken.json", 30, recorded.FAULTS)
    send_in(tmp_path / "in/new.json", 23)
    result = report(records=[str(tmp_path / "in")])
    assert result["msg"] == "Nodes: 1 error, 1 stale, 1 healthy."
    for name in ("txt", "csv", "html", "xml"):
        text = (tmp_path / f"report.{name}").read_text()
        assert "3 days old" in text and "30 hours old" in text and "23 hours" not in text, name
    nodes = json.loads((tmp_path / "report.json").read_text())["nodes"]
    assert [(each["host"], each["stale"]) for each in nodes] == [("broken", True), ("old", True), ("new", False)]
    with open(tmp_path / "report.csv", newline="") as stream:
        assert [row["examined"][:19] for row in csv.DictReader(stream)] == [each["time"][:19] for each in nodes]
    assert ElementTree.parse(tmp_path / "report.xml").find("*/*[@name='old']/failure").get("type") == "stale"
    assert not report(records=[str(tmp_path / "in/old.json")], dest=None)["passed"]
    assert report(records=[str(tmp_path / "in/old.json")], dest=None, max_age=76)["passed"]


def test_a_record_gets_no_younger_by_passing_through_reports(report, tmp_path):
    send_in(tmp_path / "in/gpu-01.json", 75)
    assert report(records=[str(tmp_path / "in")], max_age=100)["passed"]
    for _run in range(2):
        assert report(records=[str(tmp_path / "report.json")])["msg"] == "Nodes: 1 stale."


def test_a_clock_that_is_ahead_keeps_no_record_young(report, tmp_path):
    send_in(tmp_path / "a/gpu-01.json", -9000, copied=75)
    assert report(records=[str(tmp_path / "a")])["msg"] == "Nodes: 1 stale."
    send_in(tmp_path / "b/gpu-01.json", 1, recorded.FAULTS)
    assert report(records=[str(tmp_path / "b"), str(tmp_path / "a")])["msg"] == "Nodes: 1 error."


@pytest.mark.parametrize("names", [["report.json"], ["gpu-01.json", "gpu-02.json"]])
def test_files_without_times_open_whole_and_are_as_old_as_the_file(report, tmp_path, names):
    (tmp_path / "in").mkdir()
    copies = [shutil.copyfile(UNDATED / name, tmp_path / "in" / name) for name in names]
    report(records=[str(tmp_path / "in")])
    now = {each["host"]: each for each in json.loads((tmp_path / "report.json").read_text())["nodes"]}
    then = [each for each in json.loads((UNDATED / "report.json").read_text())["nodes"] if each["host"] in now]
    assert len(then) == (3 if names == ["report.json"] else 2)
    assert [{key: now[each["host"]][key] for key in each} for each in then] == then
    for path in copies:
        age(path, 75)
    report(records=[str(tmp_path / "in")])
    assert statuses(tmp_path)["gpu-01"] == "stale"


def test_a_report_without_times_hides_no_fault_though_it_was_written_later(report, tmp_path):
    shutil.copyfile(UNDATED / "report.json", tmp_path / "report.json")
    report(records=[str(tmp_path)])
    age(shutil.copyfile(UNDATED / "gpu-02.json", tmp_path / "gpu-01.json"), 2)
    send_in(tmp_path / "gpu-02.json", 2)
    report(records=[str(tmp_path)])
    assert statuses(tmp_path) == {"gpu-01": "error", "gpu-02": "error", "gpu-03": "unreachable"}
    send_in(tmp_path / "gpu-02.json", 0)
    report(records=[str(tmp_path)])
    assert statuses(tmp_path)["gpu-02"] == "healthy"


@pytest.mark.parametrize("value", ["yesterday", 5, "2026-01-01T10:00:00"])
def test_a_time_that_is_none_is_refused_by_name(report, tmp_path, value):
    (tmp_path / "gpu-9.json").write_text(json.dumps({**recorded.diagnosis(), "time": value}))
    with pytest.raises(GpuError, match=r"gpu-9\.json .*no time with a zone"):
        report(records=[str(tmp_path)])


@pytest.mark.parametrize("hours", [0, -1, float("nan")])
def test_the_greatest_age_must_be_positive(report, hours):
    with pytest.raises(GpuError, match="more than 0 hours"):
        report(nodes=list(recorded.fleet(1)), max_age=hours)


def test_the_doctor_dates_its_result():
    with SimulatedNode() as node:
        assert datetime.now(UTC) <= datetime.fromisoformat(node.doctor()["time"]) <= datetime.now(UTC)
