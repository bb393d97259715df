"""tools/compare_gpu.py, against the stand-ins."""

import sys

from harness.simulated_node import SimulatedNode

COMMAND = f"{sys.executable} tools/compare_gpu.py"
CHANGED = "find /etc /run /dev /root/.cache/pip plugins tools -newer /run/mark ! -type d ! -path '*lab*'; true"


def test_it_agrees_and_changes_nothing():
    with SimulatedNode() as node:
        node.run("touch /run/mark")
        before = node.run(CHANGED).stdout
        said = node.run(COMMAND).stdout
        assert node.run(CHANGED).stdout == before
    assert "same     GPUs: 2 agree" in said and said.count("\nsame") == 4


def test_it_names_what_differs():
    with SimulatedNode() as node:
        node.run("mv /usr/bin/nvidia-smi /run/smi")
        node.program("nvidia-smi", '/run/smi "$@" | sed s/15360/16000/')
        node.run("rm /usr/bin/nvidia-ctk")
        done = node.run(COMMAND, check=False)
        assert done.returncode == 1 and "DIFFERS  GPUs" in done.stdout and "no nvidia-ctk" in done.stdout
        assert "only NVIDIA's: 0, GPU-" in done.stdout
        node.unload()
        assert "Cannot compare: The NVIDIA kernel module is not loaded" in node.run(COMMAND, check=False).stdout


def test_without_the_binding_or_an_index_it_says_what_to_do(tmp_path):
    with SimulatedNode() as node:
        done = node.run(f"PIP_INDEX_URL=file://{tmp_path} {sys.executable} -S tools/compare_gpu.py", check=False)
    assert done.returncode == 2 and "on PYTHONPATH" in done.stdout


def test_it_finds_libraries_that_are_behind_links():
    with SimulatedNode(fixture="linked-driver") as node:
        node.run("rm /usr/bin/nvidia-ctk")
        said = node.run(COMMAND).stdout
    assert "same     GPUs: 2 agree" in said and "skipped  Our spec has" in said
