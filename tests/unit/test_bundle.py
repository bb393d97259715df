"""The zip that carries the libraries and gpu-node to a node."""

import ast
import glob
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from ansible.errors import AnsibleActionFail
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle, _launch
from harness import ROOT


def oldest_python():
    candidates = [shutil.which("python3.9"), *glob.glob(os.path.expanduser("~/.pyenv/versions/3.9*/bin/python"))]
    return next(
        (path for path in candidates if path and not subprocess.run([path, "-V"], capture_output=True).returncode), None
    )


PYTHONS = list(filter(None, [sys.executable, oldest_python()]))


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
    imported = subprocess.run([oldest_python(), "-I", "-S", "-c", script], capture_output=True, text=True)
    assert imported.stderr == "" and int(imported.stdout) > 50


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(_bundle.LIBRARIES, "not_installed", "not-installed")
    with pytest.raises(AnsibleActionFail, match=r"not-installed.*-m pip install -r .*requirements\.txt"):
        _bundle.build(("not_installed",))


def launch(tmp_path, python, source=None):
    call = _launch.call(tmp_path, "cdi_info", {"spec_dirs": [str(tmp_path)]}, _bundle.build(("yaml",)))
    launcher = (ROOT / "plugins/modules/_launcher.py").read_text()
    arguments = json.dumps({**call, "source": source or call["source"]})
    script = launcher.replace("<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", arguments)
    done = subprocess.run([python, "-I", "-S"], input=script, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("python", PYTHONS)
def test_the_launcher_needs_only_the_standard_library_and_reports_a_crash(tmp_path, python):
    assert "msg" not in launch(tmp_path, python, "from ..module_utils._module import *; print('{}')")
    crashed = launch(tmp_path, python, "1 / 0")
    assert crashed["failed"] and "ZeroDivisionError" in crashed["msg"] and "cdi_info.py" in crashed["exception"]


@pytest.mark.parametrize("python", sorted(glob.glob(os.path.expanduser("~/.pyenv/versions/3.[678].*/bin/python"))))
def test_the_launcher_tells_an_old_python_what_it_needs(tmp_path, python):
    assert "needs 3.9 or later" in launch(tmp_path, python)["msg"]


def test_ansible_packs_modules_itself_where_the_launcher_would_not_do(monkeypatch):
    assert _launch.is_suitable({})
    assert not _launch.is_suitable({}, {"ansible_python_module_rlimit_nofile": 900})
    monkeypatch.setattr(_launch.release, "__version__", "2.99.0b1")
    assert not _launch.is_suitable({})
