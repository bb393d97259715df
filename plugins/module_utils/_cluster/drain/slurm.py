"""Run the gpu_slurm_drain module: take a node out of Slurm's service by waiting for its jobs, and give it back."""

from __future__ import annotations

import os
import re
import shlex
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core import commands, files, wait
from ..._core.errors import Failed, Refused
from ..client.kubectl import OWNER
from ..nodes.hosts import listing

REASON = f"{OWNER}: GPU driver upgrade"
JOINT = " : "
# What slurmctld appends to a reason while a node reboots.
OF_A_REBOOT = re.compile(r"Not responding|Node unexpectedly rebooted|reboot (issued|requested|asap)", re.IGNORECASE)
# A node that is only DOWN may return by itself when slurmd next starts, depending on ReturnToService.
HELD = {"DRAIN", "FAIL"}
BUSY = {"ALLOCATED", "MIXED", "COMPLETING"}
WITH_PROCESSES = "RUNNING,SUSPENDED,STOPPED,COMPLETING,CONFIGURING"
# Each question is a call to slurmctld, so a long wait asks less and less often.
POLL_SECONDS, SLOWEST_POLL_SECONDS = 1, 30


@dataclass(frozen=True)
class Node:
    name: str
    hostname: str
    states: frozenset[str]
    reason: str
    slurmd_started: int | None

    @classmethod
    def parse(cls, text: str) -> Node:
        def value(key: str) -> str:
            found = re.search(rf"(?:^|\s){key}=(\S*)", text)
            return found[1] if found else ""

        reason = re.search(r"^\s*Reason=(.*?)(?: \[[^\[\]]*@[^\[\]]*\])?$", text, re.MULTILINE)
        state, started = value("State"), value("SlurmdStartTime")
        states = {*re.findall(r"[A-Z_]+", state), *(["NOT_RESPONDING"] if "*" in state else [])}
        return cls(
            value("NodeName"),
            value("NodeHostName"),
            frozenset(states),
            reason[1] if reason else "",
            int(started) if started.isdigit() else None,
        )

    @property
    def is_out(self) -> bool:
        return self.is_held or "DOWN" in self.states

    @property
    def is_held(self) -> bool:
        return bool(self.states & HELD)

    @property
    def is_ours(self) -> bool:
        _before, ours, after = self.reason.partition(REASON)
        return self.is_out and bool(ours) and all(map(OF_A_REBOOT.match, filter(None, after.split(JOINT))))

    @property
    def previous_reason(self) -> str:
        """Return why the node was down before our drain."""
        return self.reason.partition(REASON)[0].removesuffix(JOINT)


class Outcome(NamedTuple):
    changed: bool
    msg: str
    deferred: bool = False


class Slurm:
    def __init__(self, command: str) -> None:
        try:
            self.words = shlex.split(command)
        except ValueError as error:
            raise Refused(f"{command!r} is not a command: {error}.") from error
        if not any(os.path.basename(word) == "scontrol" for word in self.words):
            raise Refused(f"{command!r} has no word that names scontrol, so squeue cannot be found beside it.")
        if not commands.which(self.words[0]):
            raise Refused(f"There is no {self.words[0]} on this host. Give the path of scontrol.")

    def run(self, program: str, *words: str) -> str:
        start = [re.sub(r"(^|/)scontrol$", rf"\g<1>{program}", word) for word in self.words]
        # squeue takes filters from these, which would hide jobs.
        unset = [word for key in os.environ if key.startswith("SQUEUE_") for word in ("-u", key)]
        argv = ["env", *unset, *start, *words]
        result = commands.run(argv, timeout=120, check=False, env={"SLURM_TIME_FORMAT": "%s"})
        if result.code:
            raise Failed(
                f"`{program} {' '.join(words)}` failed: {result.reason.rstrip('.')}. It needs a slurmctld that "
                "answers, a node that it knows, and a user who may administer Slurm."
            )
        return result.out

    def nodes(self, *names: str) -> list[Node]:
        text = self.run("scontrol", "--all", "show", "node", *names)
        return [Node.parse(part) for part in re.split(r"^(?=NodeName=)", text, flags=re.MULTILINE)[1:]]

    def node(self, name: str) -> Node:
        found = self.nodes(name)
        if [node.name for node in found] != [name]:
            raise Refused(f"{name!r} is not the name of one Slurm node. Give its NodeName.")
        return found[0]

    def find(self, hostname: str) -> Node:
        nodes = self.nodes()
        found = [node for node in nodes if hostname in (node.hostname, node.name)] or [
            node for node in nodes if _short(hostname) in (_short(node.hostname), node.name)
        ]
        if len(found) != 1:
            have = f"the nodes {listing([node.name for node in found])}" if found else "no node"
            raise Refused(f"Slurm has {have} for the host {hostname}. Give the node's name in Slurm.")
        return found[0]

    def jobs(self, node: Node) -> list[str]:
        flags = ["--all", "--noheader", f"--nodelist={node.name}", f"--states={WITH_PROCESSES}"]
        lines = self.run("squeue", *flags, "--format=job %i (%u, %T)").splitlines()
        # PrivateData hides other people's jobs, but not the node's state.
        return lines or (["jobs that squeue does not show"] if node.states & BUSY else [])

    def update(self, node: Node, *settings: str) -> None:
        self.run("scontrol", "update", f"NodeName={node.name}", *settings)


def _short(hostname: str) -> str:
    return hostname.partition(".")[0].lower()


def _watch(slurm: Slurm, node: Node, timeout: int) -> Iterator[Node]:
    """Yield the node as it was read, and then as it is after each pause, until the time is up."""
    for number, _left in enumerate(wait.attempts(timeout, POLL_SECONDS, slowest=SLOWEST_POLL_SECONDS)):
        yield slurm.node(node.name) if number else node


def drained(slurm: Slurm, node: Node, timeout: int, check: bool) -> Outcome:
    if check:
        return Outcome(not node.is_held, f"{node.name} has {listing(slurm.jobs(node)) or 'no job'} to wait for.")
    changed = False
    for now in _watch(slurm, node, timeout):
        # This is checked in each round, because somebody else's drain may end while we wait.
        if not now.is_held:
            previous = f"{now.reason or 'down'}{JOINT}" if now.is_out else ""
            slurm.update(now, "State=DRAIN", f"Reason={previous}{REASON}")
            now, changed = slurm.node(now.name), True
        if not (jobs := slurm.jobs(now)):
            return Outcome(changed, f"{node.name} is drained.")
    message = f"{node.name} still has {listing(jobs)} after {timeout} s. No job is ever cancelled."
    return Outcome(changed, message, deferred=True)


def returned(slurm: Slurm, before: Node, timeout: int, check: bool) -> Outcome:
    for node in _watch(slurm, before, timeout):
        if check or not node.is_ours or node.previous_reason or _has_registered(node):
            break
    else:
        raise Failed(
            f"slurmd on {node.name} has not reported to slurmctld within {timeout} s, so the node stays drained. "
            "Start slurmd, and run again."
        )
    if "INVALID_REG" in node.states:
        raise Failed(
            f"slurmctld rejects what slurmd reports of {node.name}: {node.reason}. Check gres.conf against the GPUs, "
            f"restart slurmd, and run `scontrol update NodeName={node.name} State=RESUME`."
        )
    if not node.is_ours:
        message = f"stays out of service: {node.reason or 'no reason is given'}" if node.is_out else "is in service"
        return Outcome(False, f"{node.name} {message}.")
    stays_down = bool(node.previous_reason) and "DOWN" in node.states
    if not check:
        slurm.update(node, *(["State=UNDRAIN", f"Reason={node.previous_reason}"] if stays_down else ["State=RESUME"]))
    message = f"stays out of service: {node.previous_reason}" if stays_down else "is back in service"
    return Outcome(True, f"{node.name} {message}.")


def _has_registered(node: Node) -> bool:
    """Return whether slurmd has reported since the boot. If it does so after the RESUME, slurmctld downs the node."""
    uptime = files.peek("/proc/uptime").split()
    is_here = uptime and _short(node.hostname) == _short(socket.gethostname())
    booted = int(time.time() - float(uptime[0])) if is_here else 0
    return "NOT_RESPONDING" not in node.states and (node.slurmd_started or booted) >= booted


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    slurm = Slurm(params["scontrol"])
    node = slurm.node(params["name"]) if params["name"] else slurm.find(params["hostname"] or socket.gethostname())
    reach = drained if params["state"] == "drained" else returned
    return {"name": node.name, **reach(slurm, node, params["timeout"], check)._asdict()}
