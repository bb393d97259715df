"""cdi_info on spec folders as people have them."""

import pytest
import yaml
from harness import FIXTURES
from harness.simulation import Simulation, node_fixture

CORPUS = FIXTURES / "cdi"
RUN, ETC = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
# Case: the problems as (id, path), and the file that provides nvidia.com/gpu=0.
VERDICTS = {
    "healthy": ([], RUN),
    "healthy-json": ([], "/etc/cdi/nvidia.json"),
    "management-only": ([], None),
    "fresh-shadows-stale": ([], RUN),
    "stale-shadows-fresh": ([("cdi-stale", RUN)], RUN),
    "stale-driver": ([("cdi-stale", ETC)], ETC),
    "truncated-loads": ([("cdi-incomplete", ETC)], ETC),
    "truncated-invalid": ([("cdi-unparsable", ETC)], None),
    "duplicate": ([("cdi-duplicate", "/etc/cdi/nvidia.json")], None),
    "duplicate-under-good": ([("cdi-duplicate", "/etc/cdi/nvidia-old.yaml")], None),
    "version-0.7": ([], RUN),
    "version-too-new": ([("cdi-too-new", RUN)], None),
    "hook-missing": ([("cdi-hook-missing", ETC)], ETC),
    "uvm-missing": ([("cdi-nodes-omitted", RUN)], RUN),
    "uvm-major-drift": ([("cdi-major-drift", ETC)], ETC),
    "wrong-kind": ([("cdi-missing", ETC)], None),
}


@pytest.fixture(scope="module")
def node():
    described = yaml.safe_load((CORPUS / "node.yaml").read_text())
    base, version = node_fixture("ubuntu-t4"), described["driver_version"]
    numbers = {path: list(map(int, pair.split(":"))) for path, pair in described["char_devices"].items()}
    base.update(
        driver_version=version,
        device_nodes=[
            {"path": path, "major": a, "minor": b, "mode": "0666", "gid": 0} for path, (a, b) in numbers.items()
        ],
        files=[{"path": path, "type": "executable"} for path in described["files"]]
        + [{"path": "/sys/module/nvidia/version", "type": "file", "content": version}],
        proc={"/proc/devices": ["Character devices:", "195 nvidia", "509 nvidia-uvm"]},
        ldcache={},
    )
    with Simulation(base) as simulation:
        yield simulation


def judge(node, case, **arguments):
    node.run("rm -rf /etc/cdi /var/run/cdi")
    for path in (CORPUS / case).rglob("*.*"):
        node.write(f"/{path.relative_to(CORPUS / case)}", path.read_bytes())
    return node.module("cdi_info", **arguments)


def test_the_table_covers_the_corpus():
    assert set(VERDICTS) == {path.name for path in CORPUS.iterdir() if path.is_dir()}


@pytest.mark.parametrize("case", VERDICTS)
def test_verdict(node, case):
    result = judge(node, case, max_version="1.0.0")
    problems = [(problem["id"], problem["path"]) for problem in result["problems"]]
    assert (problems, result["devices"].get("nvidia.com/gpu=0")) == VERDICTS[case]
    assert not result["changed"]


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("duplicate", ["/etc/cdi/nvidia.json", ETC]),
        ("duplicate-under-good", ["/etc/cdi/nvidia-old.yaml", ETC]),
        ("wrong-kind", ["nvidia.com/gpus"]),
        ("stale-driver", ["libcuda.so.550.54.14"]),
        ("uvm-major-drift", ["510", "509"]),
    ],
)
def test_the_message_names_the_cause(node, case, named):
    message = judge(node, case)["problems"][0]["message"]
    assert [name for name in named if name not in message] == []


def test_a_leftover_is_noted(node):
    assert [note["path"] for note in judge(node, "fresh-shadows-stale")["notes"]] == [ETC]


def test_a_management_spec_is_not_enough_when_the_gpu_kind_is_asked_for(node):
    assert [each["id"] for each in judge(node, "management-only", kind="nvidia.com/gpu")["problems"]] == ["cdi-missing"]


@pytest.mark.parametrize(
    ("containerd", "case", "problems"),
    [
        ("1.7.2", "version-0.7", ["cdi-too-new"]),
        ("1.7.24", "version-0.7", []),
        ("2.1.9", "version-too-new", ["cdi-too-new"]),
        ("2.2.1", "version-too-new", []),
    ],
)
def test_the_limit_comes_from_the_installed_runtime(node, containerd, case, problems):
    node.run("for name in containerd dockerd podman crio; do rm -f $(which -a $name); done")
    node.write(
        "/usr/bin/containerd", f"#!/bin/sh\necho containerd github.com/containerd/containerd/v2 v{containerd}", "755"
    )
    assert [problem["id"] for problem in judge(node, case)["problems"]] == problems


def test_libraries_of_another_driver_are_stale_even_if_they_exist(node):
    old = "/usr/lib/x86_64-linux-gnu/libcuda.so.550.54.14 /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.550.54.14"
    node.run(f"touch {old}")
    result = judge(node, "stale-driver")
    node.run(f"rm {old}")
    assert "but 570.86.15 is loaded" in result["problems"][0]["message"]


def test_a_pipe_or_dangling_link_does_not_hang_or_crash(node):
    judge(node, "healthy")
    node.run("mkdir /etc/cdi; mkfifo /etc/cdi/a.yaml; ln -s gone /etc/cdi/b.json; mkdir /etc/cdi/c.yaml")
    result = node.module("cdi_info")
    assert [problem["path"] for problem in result["problems"]] == ["/etc/cdi/a.yaml", "/etc/cdi/b.json"]
    assert result["devices"]["nvidia.com/gpu=all"] == RUN
