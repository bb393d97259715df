"""List the tasks that leave the controller, or kill the controller during one, as `harness.kills` asks."""

import contextlib
import json
import os
import signal
import threading
import time
from collections import Counter
from pathlib import Path

from ansible.plugins.callback import CallbackBase

IN_MEMORY = {
    "_check_variables",
    "_give_up",
    "_say",
    "assert",
    "debug",
    "fail",
    "group_by",
    "include_role",
    "include_tasks",
    "set_fact",
    "validate_argument_spec",
}


def descendants(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return [each for child in found for each in (child, *descendants(child))]


def die():
    """Workers are in sessions of their own, so each is killed by its id."""
    for pid in (*descendants(os.getpid()), os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "kill_switch"

    def __init__(self):
        super().__init__()
        self.listing = self.victim = None
        self.counts, self.running = Counter(), {}

    def v2_playbook_on_play_start(self, play):
        variables = play.get_variable_manager().extra_vars
        self.listing, self.victim = variables.get("harness_task_list"), variables.get("harness_kill")

    def v2_runner_on_start(self, host, task):
        if task.action.rpartition(".")[2] not in IN_MEMORY:
            place = Path(task.get_path()).name
            self.counts[place] += 1
            self.running[host.name] = f"{place}#{self.counts[place]}", time.monotonic()
            if self.victim and self.victim["key"] == self.running[host.name][0]:
                threading.Timer(self.victim["after"], die).start()

    def v2_runner_on_ok(self, result):
        key, began = self.running.pop(result._host.name, (None, 0))
        if key and self.victim and self.victim["key"] == key:
            die()
        if key and self.listing:
            with open(self.listing, "a") as stream:
                print(json.dumps([key, result._task.name, time.monotonic() - began]), file=stream)

    def v2_runner_on_skipped(self, result):
        self.running.pop(result._host.name, None)
