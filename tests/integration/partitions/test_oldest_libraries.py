"""The oldest nvidia-ml-py that requirements.txt allows has everything that the collection calls."""

import ast
import inspect
import re
import runpy
import subprocess
import sys

import pytest
from harness import ROOT

pytestmark = pytest.mark.extended


def is_of_the_binding(node):
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "pynvml"


def test_the_oldest_nvml_binding_has_every_name_and_takes_every_call(tmp_path):
    oldest = re.search(r"^nvidia-ml-py>=([\d.]+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)[1]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path]
    subprocess.run([*pip, f"nvidia-ml-py=={oldest}"], check=True)
    binding = runpy.run_path(tmp_path / "pynvml.py")
    nodes = [node for path in ROOT.glob("plugins/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    used = {node.attr for node in nodes if is_of_the_binding(node)}
    assert used and not used - set(binding)
    for call in (node for node in nodes if isinstance(node, ast.Call) and is_of_the_binding(node.func)):
        if inspect.isfunction(binding[call.func.attr]):
            inspect.signature(binding[call.func.attr]).bind_partial(*call.args)
