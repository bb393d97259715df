"""Time Ansible and commands on nodes."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import COLLECTIONS

REPEATS = 3
SAMPLE_SECONDS = 0.25
TIMER = """import subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.monotonic() - start)"""


@dataclass
class Cost:
    seconds: float
    mib: float
    output: str


@contextlib.contextmanager
def inventory(nodes, round_trip=0.0):
    """Gives the environment. SSH connections stay open within it, and are not shared with another."""
    with tempfile.TemporaryDirectory() as folder:
        hosts = {node.name: node.host_vars() for node in nodes}
        for variables in hosts.values() if round_trip else ():
            slowed = f"ProxyCommand={sys.executable} -S {Path(__file__).with_name('delay.py')} {round_trip} "
            variables["ansible_ssh_args"] = variables["ansible_ssh_args"].replace("ProxyCommand=", slowed)
        Path(folder, "hosts.json").write_text(json.dumps({"gpu_nodes": {"hosts": hosts}}))
        yield {
            **{key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")},
            "ANSIBLE_INVENTORY": f"{folder}/hosts.json",
            "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": folder,
            "ANSIBLE_FORKS": "2",
            "LC_ALL": "C.UTF-8",
        }


def ansible(environment, program, *words, memory=False, code=0):
    """The memory is the peak proportional set size of the command and its workers."""
    argv = [Path(sys.executable).with_name(program), *map(str, words)]
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.monotonic(), 0
        process = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        while process.returncode is None:
            peak = max(peak, _kib(process.pid)) if memory else 0
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS if memory else None)
        seconds = time.monotonic() - start
        output.seek(0)
        cost = Cost(seconds, peak / 1024, output.read())
    if process.returncode != code:
        raise RuntimeError(cost.output)
    return cost


def converged(environment, playbook, *words, **options):
    cost = ansible(environment, "ansible-playbook", playbook, *words, **options)
    if set(re.findall(r" changed=(\d+)", cost.output)) != {"0"}:
        raise RuntimeError(f"{playbook} was not converged:\n{cost.output}")
    return cost


def in_turn(*runs, repeats=REPEATS):
    """The median seconds of each. They alternate, so that a slow moment of the machine meets all."""
    return [statistics.median(times) for times in zip(*([run() for run in runs] for _repeat in range(repeats)))]


def on_node(node, command):
    node.write("/run/timer.py", TIMER)
    return in_turn(lambda: float(node.run(f"python3 /run/timer.py {command}").stdout), repeats=5)[0]


def _kib(pid):
    try:
        own = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except OSError:
        return 0
    return int(own[1] if own else 0) + sum(map(_kib, children))
