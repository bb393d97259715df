"""The bytecode that a node keeps for what comes in zips."""

import marshal
import os
import subprocess
import sys
import zipfile

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node import zipped
from harness import simulation
from unit.test_bundle import PYTHONS

PREAMBLE = """
import sys
sys.path[:0] = ["bundle.zip", "sample.zip"]
from gpu_node._node import zipped
zipped.CACHE_FOLDER, zipped.CACHE = "cache", "cache/bytecode"
zipped._cached.cache_clear()
"""
WRITE = "from gpu_node._node.host import bytecode; sys.path.remove('bundle.zip'); bytecode.write()"
COMPILES = """
compiled = []
sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(arguments))
import sample.inner
print(sample.inner.VALUE, bool(compiled))
"""


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Runs a script that imports from the zips, after putting a value in the sample's source."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bundle.zip").write_bytes(simulation.bundle())

    def run(script, value=1, python=sys.executable):
        with zipfile.ZipFile("sample.zip", "w") as archive:
            archive.writestr("sample/__init__.py", "")
            archive.writestr("sample/inner.py", f"VALUE = {value}")
            archive.writestr("sample/for_another_python.py", "not Python at all")
        return subprocess.check_output([python, "-I", "-S", "-c", PREAMBLE + script], text=True).strip()

    return run


@pytest.mark.parametrize("python", PYTHONS)
def test_it_spares_compiling_until_the_source_changes(node, python):
    assert node(COMPILES, python=python) == "1 True"
    node(WRITE, python=python)
    assert node(COMPILES, python=python) == "1 False"
    assert node(COMPILES, 2, python) == "2 True"


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


FAULTS = {
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "empty": lambda path: path.write_bytes(b""),
    "a flipped bit": flip_a_bit,
    "another owner": lambda path: os.chown(path, 1000, 0),
    "writable by its group": lambda path: path.chmod(0o664),
    "writable by all": lambda path: path.chmod(0o646),
    "a pipe": lambda path: path.unlink() or os.mkfifo(path),
    "a folder": lambda path: path.unlink() or path.mkdir(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_cache_that_cannot_be_trusted_is_passed_over(node, tmp_path, fault):
    other = marshal.dumps(compile("VALUE = 'cached'", "inner.py", "exec"))
    cache = tmp_path / "cache/bytecode"
    cache.parent.mkdir()
    cache.write_bytes(zipped.pack({zipped.key("sample/inner.py", b"VALUE = 1"): other}))
    cache.chmod(0o644)
    assert node(COMPILES).startswith("cached")
    FAULTS[fault](cache)
    assert node(COMPILES) == "1 True"


def test_a_cache_that_cannot_be_written_stops_nothing(node, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    node(WRITE)
    assert node(COMPILES) == "1 True"


def test_other_peoples_files_neither_stop_it_nor_go_with_it(node, tmp_path):
    with zipfile.ZipFile("theirs.egg", "w") as archive:
        archive.writestr("EGG-INFO/scripts/tool-3.9.py", "")
    (tmp_path / "cache/bytecode.folder").mkdir(parents=True)
    (tmp_path / "cache/theirs").touch()
    node(f"sys.path.append('theirs.egg'); {WRITE}")
    assert node(COMPILES) == "1 False"
    node("from gpu_node._node.host import bytecode; bytecode.remove()")
    assert sorted(os.listdir("cache")) == ["bytecode.folder", "theirs"]
