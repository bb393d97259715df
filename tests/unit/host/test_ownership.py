"""Somebody else's file at one of our paths, and a gpu-node of another release."""

import io
import subprocess
import zipfile

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import units
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import daemons, extra_modules, toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import own_files, program
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import iommu, module_params, nouveau
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import nodeadm
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import planner
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from harness import ROOT
from harness.simulation import Simulation, bundle

PATHS = [
    program.PATH,
    toolkit.CDI_WRAPPER,
    *(f"{units.FOLDER}/{name}" for name in (units.MODULES, units.BOOT, units.REFRESH, units.WATCH)),
    f"{units.FOLDER}/{units.WATCH_TRANSIENT}",
    units.STOCK_DROP_IN,
    units.UDEV_RULE,
    nodeadm.DROP_IN,
    daemons.PERSISTENCE_DROP_IN,
    extra_modules.LIST,
    nouveau.BLACKLIST,
    module_params.FILE,
    "/etc/modprobe.d/00-gpu-node-defaults.conf",
    iommu.DROP_IN,
    "/etc/apt/preferences.d/gpu-node-driver",
    "/etc/apt/sources.list.d/gpu-node-toolkit.sources",
    "/etc/apt/keyrings/gpu-node-toolkit.asc",
    "/etc/yum.repos.d/gpu-node-driver.repo",
]
THEIRS = "# Kept by ops.\n"
LAYERS = ["runtimes", "cdi", "partitions", "toolkit", "driver"]


@pytest.fixture
def node():
    with Simulation("ubuntu-t4", own_processes=True) as simulation:
        simulation.write("/usr/bin/systemctl", "#!/bin/sh\n", "755")
        yield simulation


def gpu_node(release):
    """Releases before 0.4.0 do not state theirs."""
    entries = {"__main__.py": _bundle.MAIN, "gpu_node/__init__.py": b""}
    return b"#!/usr/bin/python3 -I\n" + _bundle.pack({**entries, **({"RELEASE": release.encode()} if release else {})})


def test_the_first_module_of_site_names_every_one_and_uninstall_removes_none(node):
    for path in PATHS:
        node.write(path, THEIRS)
    refusal = node.module("_gpu_workload", check_mode=True)
    assert refusal["failed"] and [path for path in PATHS if path not in refusal["msg"]] == []
    result = node.module("_gpu_uninstall", layers=LAYERS)
    assert not result["failed"], result["msg"]
    assert node.run(f"cat {' '.join(PATHS)}").stdout == THEIRS * len(PATHS)


@pytest.mark.parametrize("make", ["echo 'echo mine' >", "ln -s /opt/gone", "truncate -s 9M", "mkdir"])
def test_the_program_is_not_written_over_somebody_elses(tmp_path, monkeypatch, make):
    monkeypatch.setattr(program, "PATH", str(tmp_path / "gpu-node"))
    subprocess.run(f"{make} {program.PATH}", shell=True, check=True)
    with pytest.raises(GpuError, match="somebody else's"):
        program.plan(bundle())
    assert not program.plan_absent().steps


def test_a_role_alone_does_not_write_over_one(tmp_path, monkeypatch):
    monkeypatch.setattr(nouveau, "BLACKLIST", str(tmp_path / "gpu-node-nouveau.conf"))
    (tmp_path / "gpu-node-nouveau.conf").write_text(THEIRS)
    with pytest.raises(GpuError, match="somebody else's"):
        nouveau.plan()


@pytest.mark.parametrize("content", [gpu_node(None), gpu_node("0.3.10"), gpu_node("0.4.0")[:-40], b""])
def test_an_older_or_cut_off_program_is_replaced(tmp_path, monkeypatch, content):
    monkeypatch.setattr(program, "PATH", str(tmp_path / "gpu-node"))
    (tmp_path / "gpu-node").write_bytes(content)
    assert program.plan(bundle()).steps and program.plan_absent().steps


def test_the_program_states_the_collections_release():
    stated = zipfile.ZipFile(io.BytesIO(bundle())).read("RELEASE").decode()
    assert stated == yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]


def test_a_newer_program_is_refused_by_site_upgrade_and_uninstall(node):
    node.write(program.PATH, gpu_node("10.0.0"), "755")
    calls = {"_gpu_workload": {}, "_gpu_upgrade": {"phase": "preflight"}, "_gpu_uninstall": {"layers": LAYERS}}
    for name, arguments in calls.items():
        assert f"{program.PATH} is from release 10.0.0" in node.module(name, **arguments).get("msg", ""), name
    node.run(f"test -s {program.PATH}")


def test_a_newer_program_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "PATH", str(tmp_path / "gpu-node"))
    (tmp_path / "gpu-node").write_bytes(gpu_node("10.0.0"))
    with pytest.raises(GpuError, match=r"release 10\.0\.0"):
        program.plan(bundle())


def test_somebody_elses_drop_in_under_our_name_is_refused_and_stays(node):
    drop_in = "/etc/containerd/conf.d/zz-gpu-node.toml"
    node.write("/usr/local/bin/containerd", "#!/bin/sh\necho 2.1.4\n", "755")
    node.write("/etc/containerd/config.toml", "version = 3\n")
    node.write(drop_in, THEIRS)
    arguments = {"config_path": "/etc/containerd/config.toml", "check_mode": True}
    assert f"{drop_in} exists and is somebody else's" in node.module("containerd_runtime", **arguments).get("msg", "")
    assert drop_in not in str(node.module("containerd_runtime", state="absent", **arguments).get("changes"))


def test_so_does_one_in_the_folder_of_k3s(tmp_path):
    (tmp_path / "config.toml.d").mkdir()
    (tmp_path / "config.toml.d/zz-gpu-node.toml").write_text(THEIRS)
    assert str(tmp_path / "config.toml.d/zz-gpu-node.toml") not in planner.without_ours(str(tmp_path), planner.Record())


@pytest.mark.parametrize(("section", "anothers"), [("gpu-node-driver", False), ("cuda", True)])
def test_our_repository_is_ours_without_its_comment(tmp_path, section, anothers):
    (tmp_path / "gpu-node-driver.repo").write_text(f"[{section}]\nenabled=0\n")
    assert own_files.is_anothers(str(tmp_path / "gpu-node-driver.repo")) == anothers
