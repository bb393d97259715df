"""Keep one `simulate` open, and run commands and modules in it."""

import base64
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle

from . import COLLECTIONS, FIXTURES, ROOT

OWN_PROCESSES = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
SERVER = """
import json, subprocess, sys
for line in sys.stdin:
    done = subprocess.run(["sh", "-c", json.loads(line)], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""


def node_fixture(name):
    return json.loads((FIXTURES / f"nodes/{name}.json").read_text())


@functools.cache
def bundle():
    return _bundle.build()


class Simulation:
    def __init__(self, node, *options, own_processes=False):
        """`node` is the name of a fixture, or the content of a node.json."""
        self.node = node_fixture(node) if isinstance(node, str) else node
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        description = self.folder / "node.json"
        description.write_text(json.dumps(self.node))
        argv = [ROOT / "tests/lab/simulate", *options, description, "--", sys.executable, "-c", SERVER]
        # Code that changes a GPU looks for its users, and must not find this machine's containers.
        argv = [*OWN_PROCESSES, *argv] if own_processes or "hardware" in self.node else argv
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.process.communicate(timeout=30)
        self.scratch.cleanup()

    def run(self, command, check=True):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        done = subprocess.CompletedProcess(command, *json.loads(self.process.stdout.readline()))
        assert not check or done.returncode == 0, done
        return done

    def read(self, path):
        return self.run(f"cat '{path}'").stdout

    def write(self, path, content, mode="644"):
        (self.folder / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        self.run(f"install -D -m {mode} '{self.folder}/upload' '{path}'")

    def module(self, name, check_mode=False, **arguments):
        """A module's result, with `failed` always set."""
        arguments.update(bundle=base64.b64encode(bundle()).decode(), _ansible_check_mode=check_mode, _ansible_diff=True)
        (self.folder / "arguments").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
        program = f"{sys.executable} -m ansible_collections.gpunode.provision.plugins.modules.{name}"
        done = self.run(f"PYTHONPATH={COLLECTIONS} {program} {self.folder}/arguments", check=False)
        assert done.stdout, done.stderr
        return {"failed": False, **json.loads(done.stdout)}
