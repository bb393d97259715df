"""The installed gpu-node, with its bytecode."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import program, program_file
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from unit.test_bundle import oldest_python

SOURCES = {"__main__.py": b"import gpu_node; print(gpu_node.__file__)", "gpu_node/__init__.py": b"", "RELEASE": b"1.0"}
BUNDLE = _bundle.pack(SOURCES)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "PATH", str(tmp_path / "gpu-node"))
    monkeypatch.setattr(program, "OLD_CACHE", str(tmp_path / "cache"))
    program.plan(BUNDLE).apply()
    return tmp_path / "gpu-node"


def imported(*argv):
    return Path(subprocess.check_output(argv, text=True).strip()).name


def test_it_runs_from_bytecode_and_is_written_once(path):
    assert imported(path) == "__init__.pyc"
    assert not program.plan(BUNDLE).steps
    assert program.plan(_bundle.pack({**SOURCES, "more.py": b""})).steps


@pytest.mark.skipif(not oldest_python() or sys.version_info[:2] == (3, 9), reason="needs a second Python")
def test_another_python_runs_the_source(path):
    assert imported(oldest_python(), path) == "__init__.py"


@pytest.mark.parametrize("damage", ["mode", "interpreter", "bytecode", "end"])
def test_a_damaged_one_is_written_again(path, damage):
    content = bytearray(path.read_bytes())
    if damage == "bytecode":
        content[zipfile.ZipFile(path).getinfo("__main__.pyc").header_offset + 60] ^= 0xFF
    elif damage == "interpreter":
        content[3] ^= 1
    path.write_bytes(content + b"\n" if damage == "end" else content)
    path.chmod(0o644 if damage == "mode" else 0o755)
    program.plan(BUNDLE).apply()
    assert imported(path) == "__init__.pyc" and not program.plan(BUNDLE).steps and path.read_bytes()[-1:] != b"\n"


@pytest.mark.parametrize("plan", [program.plan_absent, lambda: program.plan(_bundle.pack({**SOURCES, "a.py": b""}))])
def test_the_cache_of_an_earlier_release_goes_with_its_program(path, plan):
    cache = Path(program.OLD_CACHE)
    cache.mkdir()
    (cache / "bytecode.cpython-311").touch()
    plan().apply()
    assert not cache.exists()


def test_a_zip_of_libraries_is_never_installed_as_the_program(path):
    with pytest.raises(RuntimeError, match="only libraries"):
        program.plan(_bundle.pack({"RELEASE": b"1.0"})).apply()
    assert not program.plan(BUNDLE).steps


@pytest.mark.parametrize(
    ("spoil", "used"),
    [
        (lambda _path: None, True),
        (lambda path: path.chmod(0o775), False),
        (lambda path: os.chown(path, 1000, 0), False),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"pass", b"boom", 1)), False),
        (lambda path: path.symlink_to(path.rename(path.with_name("elsewhere"))), False),
        (lambda path: path.unlink(), False),
    ],
    ids=["whole", "writable", "not root's", "damaged", "link", "absent"],
)
def test_a_module_runs_from_the_installed_program_only_if_root_alone_wrote_it_from_this_bundle(tmp_path, spoil, used):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("__main__.py", "pass")
    sent = content.getvalue()
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = program_file.digest(sent)
    path = tmp_path / "gpu-node"
    path.write_bytes(program_file.executable(content.getvalue()))
    path.chmod(0o755)
    spoil(path)
    assert bool(program_file.compiled(sent, str(path))) == used
    assert program_file.compiled(sent + b"another", str(path)) is None
