"""Run the collection against lab nodes with the real Ansible commands."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab import machine, write_inventory

from . import COLLECTIONS, shortcuts
from .shortcuts import forked

TIMEOUT = 900
CALLBACKS = Path(__file__).with_name("callback_plugins")


@dataclass
class Run:
    code: int
    output: str

    def __repr__(self):
        return f"exit status {self.code}\n{self.output}"

    @property
    def changed(self):
        counts = re.findall(r" : ok=\d+ +changed=(\d+)", self.output)
        assert counts, self.output
        return sum(map(int, counts))

    @property
    def text(self):
        """The output with folded lines joined."""
        return " ".join(self.output.split())

    @property
    def summary(self):
        """The text from the summary on."""
        return self.text.partition("TASK [Summary]")[2]

    @property
    def steps(self):
        """The text before the summary, which repeats some of it."""
        return self.text.partition("TASK [Summary]")[0]


def play(nodes, *options, playbook="gpunode.provision.site", check=True, show=False, environment=None, **variables):
    """Run a playbook on one node or a list of them. `check` requires that it succeeds."""
    with tempfile.TemporaryDirectory() as folder:
        words = [playbook, "-e", json.dumps(variables), *options]
        run = _ansible("ansible-playbook", nodes, folder, words, show, environment)
    assert not check or run.code == 0, run.output
    return run


def module(node, name, *options, become=True, **arguments):
    """The result of one of our modules, called ad hoc."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["all", "-m", f"gpunode.provision.{name}", "-a", json.dumps(arguments) if arguments else "", *options]
        run = _ansible("ansible", node, folder, [*words, *(["--become"] if become else [])], False)
    result = json.JSONDecoder().raw_decode(run.output, run.output.index("=> {") + 3)[0]
    return {**result, "failed": run.code != 0, "output": run.text}


def command(nodes, folder, *options, playbook="gpunode.provision.site", **variables):
    """The words and the environment of `play`, for a test that starts the process itself. `folder` must outlast it."""
    return _command("ansible-playbook", nodes, folder, [playbook, "-e", json.dumps(variables), *options], False)


def _command(program, nodes, folder, words, show):
    inventory = Path(folder, "hosts.yml")
    write_inventory(inventory, nodes if isinstance(nodes, list) else [nodes])
    callbacks = [CALLBACKS, shortcuts.CALLBACKS] if machine.takes_shortcuts() else [CALLBACKS]
    environment = {
        **{key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")},
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_CALLBACK_PLUGINS": os.pathsep.join(map(str, callbacks)),
        "ANSIBLE_LOAD_CALLBACK_PLUGINS": "1",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": str(not show),
        "LC_ALL": "C.UTF-8",
    }
    return [str(Path(sys.executable).with_name(program)), "-i", str(inventory), *map(str, words)], environment


def _ansible(program, nodes, folder, words, show, settings=None):
    argv, environment = _command(program, nodes, folder, words, show)
    environment.update(settings or {})
    if machine.takes_shortcuts() and forked.AVAILABLE and not show and not settings:
        return Run(*forked.run(argv, environment, TIMEOUT))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    lines = []
    with subprocess.Popen(["timeout", str(TIMEOUT), *argv], env=environment, text=True, **streams) as process:
        for line in process.stdout:
            lines.append(line)
            if show and line.strip():
                print("    " + line.rstrip("* \n"), flush=True)
    return Run(process.returncode, "".join(lines))
