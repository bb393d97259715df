"""The zip that carries the libraries and gpu-node to a node."""

import ast
import functools
import glob
import io
import os
import subprocess
import sys
import zipfile

import pytest
from ansible.errors import AnsibleActionFail
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import rootfs
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from harness import COLLECTIONS, ROOT
from harness.sanity import oldest_python


def test_it_is_reproducible_and_keeps_every_licence():
    assert _bundle.build() == _bundle.build()
    archive = zipfile.ZipFile(io.BytesIO(_bundle.build()))
    licensed = {name.split("/")[1] for name in archive.namelist() if name.startswith("licenses/")}
    assert licensed >= {"gpunode.provision", *_bundle.LIBRARIES.values()} - {"nvidia-ml-py"}
    assert b"Redistribution and use" in archive.read("pynvml.py")[:2000]


def test_all_of_it_is_python_3_9_and_none_imports_ansible():
    archive = zipfile.ZipFile(io.BytesIO(_bundle.build()))
    for name in (name for name in archive.namelist() if name.endswith(".py")):
        tree = ast.parse(archive.read(name), name, feature_version=(3, 9))
        imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
        assert [line for line in imports if "ansible" in line] == [], name


@pytest.mark.skipif(not oldest_python(), reason="Python 3.9 is not installed")
def test_it_imports_on_python_3_9(tmp_path):
    (tmp_path / "bundle.zip").write_bytes(_bundle.build())
    script = (
        f"import sys; sys.path.insert(0, '{tmp_path}/bundle.zip')\n"
        f"import {', '.join(_bundle.LIBRARIES)}, h2.connection\n"
        "import importlib, pkgutil, gpu_node\n"
        "print(len([importlib.import_module(m.name) for m in pkgutil.walk_packages(gpu_node.__path__, 'gpu_node.')]))"
    )
    imported = subprocess.run([oldest_python(), "-I", "-S", "-c", script], capture_output=True, text=True, check=False)
    assert imported.stderr == "" and int(imported.stdout) > 50


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(_bundle.LIBRARIES, "not_installed", "not-installed")
    with pytest.raises(AnsibleActionFail, match=r"not-installed.*-m pip install -r .*requirements\.txt"):
        _bundle.build()


@functools.cache
def imports_of(path):
    """Return the files of the collection that a file imports, and the other packages."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            files = [stem.with_suffix(".py") for stem in (base, *(base / alias.name for alias in node.names))]
            found.update(file for file in files if file.is_file())
    return found


@pytest.mark.parametrize("module", _bundle.ONLY_LIBRARIES)
def test_a_module_without_the_program_gets_every_library_that_it_can_import(module):
    reached, waiting = set(), [ROOT / f"plugins/modules/{module}.py"]
    while waiting:
        new = imports_of(waiting.pop()) - reached
        reached |= new
        waiting += [each for each in new if not isinstance(each, str)]
    names = zipfile.ZipFile(io.BytesIO(_bundle.for_module(module))).namelist()
    sent = {name.split("/")[0].removesuffix(".py") for name in names}
    assert reached & set(_bundle.LIBRARIES) <= sent
    assert [name for name in names if name.startswith("gpu_node/")] == [f"gpu_node/{_bundle.PROBE}"]


@pytest.mark.parametrize("module", ["gpu_verify", "gpu_cluster_verify"])
def test_a_module_that_starts_test_containers_gets_their_files(module):
    assert set(rootfs.PROBE_FILES) <= set(zipfile.ZipFile(io.BytesIO(_bundle.for_module(module))).namelist())


def call_here(python, module, arguments):
    """Return what `ansible` prints for a module that only reads."""
    options = ["-i", "here,", "-c", "local", "-e", f"ansible_python_interpreter={python}", "-a", arguments]
    argv = [sys.executable, "-m", "ansible.cli.adhoc", "here", "-m", f"gpunode.provision.{module}", *options]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS)}
    return subprocess.run(
        argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    ).stdout


@pytest.mark.skipif(not oldest_python(), reason="Python 3.9 is not installed")
def test_a_module_gets_its_libraries_on_python_3_9(tmp_path):
    (tmp_path / "other.yaml").write_text("{cdiVersion: 0.5.0, kind: example.com/device, devices: []}")
    printed = call_here(oldest_python(), "cdi_info", f"spec_dirs={tmp_path}")
    assert "SUCCESS" in printed and "it has no devices" in printed


@pytest.mark.parametrize("python", glob.glob(os.path.expanduser("~/.pyenv/versions/3.8.*/bin/python")))
def test_an_old_python_is_told_what_is_needed(tmp_path, python):
    assert "needs 3.9 or later" in call_here(python, "cdi_info", f"spec_dirs={tmp_path}")
