"""gpu_slurm_drain: take a node out of Slurm's service by waiting for its jobs, and give it back."""

from __future__ import annotations

import os
import re
import shlex
import socket
import time
from dataclasses import dataclass
from typing import Any

from ..._core import commands, files
from ..._core.errors import GpuError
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
POLL_SECONDS = (1, 30)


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
    def earlier_reason(self) -> str:
        """Why the node was down before our drain."""
        return self.reason.partition(REASON)[0].removesuffix(JOINT)


class Slurm:
    def __init__(self, command: str) -> None:
        try:
            self.words = shlex.split(command)
        except ValueError as error:
            raise GpuError(f"{command!r} is not a command: {error}.") from error
        if not any(os.path.basename(word) == "scontrol" for word in self.words):
            raise GpuError(f"{command!r} has no word that names scontrol, so squeue cannot be found beside it.")
        if not commands.which(self.words[0]):
            raise GpuError(f"There is no {self.words[0]} on this host. Give the path of scontrol.")

    def run(self, program: str, *words: str) -> str:
        start = [re.sub(r"(^|/)scontrol$", rf"\g<1>{program}", word) for word in self.words]
        # squeue takes filters from these, which would hide jobs.
        unset = [word for key in os.environ if key.startswith("SQUEUE_") for word in ("-u", key)]
        argv = ["env", *unset, *start, *words]
        result = commands.run(argv, timeout=120, check=False, env={"SLURM_TIME_FORMAT": "%s"})
        if result.code:
            raise GpuError(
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
            raise GpuError(f"{name!r} is not the name of one Slurm node. Give its NodeName.")
        return found[0]

    def find(self, hostname: str) -> Node:
        nodes = self.nodes()
        found = [node for node in nodes if hostname in (node.hostname, node.name)] or [
            node for node in nodes if _short(hostname) in (_short(node.hostname), node.name)
        ]
        if len(found) != 1:
            have = f"the nodes {listing([node.name for node in found])}" if found else "no node"
            raise GpuError(f"Slurm has {have} for the host {hostname}. Give the node's name in Slurm.")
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


def _sleep(started: float, timeout: int) -> bool:
    """False once the time is up."""
    waited = time.monotonic() - started
    if waited < timeout:
        time.sleep(min(max(waited / 10, POLL_SECONDS[0]), POLL_SECONDS[1], timeout - waited))
    return waited < timeout


def drained(slurm: Slurm, node: Node, timeout: int, check: bool) -> dict[str, Any]:
    if check:
        jobs = slurm.jobs(node)
        return {"changed": not node.is_held, "msg": f"{node.name} has {listing(jobs) or 'no job'} to wait for."}
    started, changed = time.monotonic(), False
    while True:
        # In each round, because somebody else's drain may end while we wait.
        if not node.is_held:
            earlier = f"{node.reason or 'down'}{JOINT}" if node.is_out else ""
            slurm.update(node, "State=DRAIN", f"Reason={earlier}{REASON}")
            node, changed = slurm.node(node.name), True
        jobs = slurm.jobs(node)
        if not jobs:
            return {"changed": changed, "msg": f"{node.name} is drained."}
        if not _sleep(started, timeout):
            message = f"{node.name} still has {listing(jobs)} after {timeout} s. No job is ever cancelled."
            return {"changed": changed, "deferred": True, "msg": message}
        node = slurm.node(node.name)


def returned(slurm: Slurm, node: Node, timeout: int, check: bool) -> dict[str, Any]:
    started = time.monotonic()
    while node.is_ours and not node.earlier_reason and not check and not _has_registered(node):
        if not _sleep(started, timeout):
            raise GpuError(
                f"slurmd on {node.name} has not reported to slurmctld within {timeout} s, so the node stays drained. "
                "Start slurmd, and run again."
            )
        node = slurm.node(node.name)
    if "INVALID_REG" in node.states:
        raise GpuError(
            f"slurmctld rejects what slurmd reports of {node.name}: {node.reason}. Check gres.conf against the GPUs, "
            f"restart slurmd, and run `scontrol update NodeName={node.name} State=RESUME`."
        )
    if not node.is_ours:
        message = f"stays out of service: {node.reason or 'no reason is given'}" if node.is_out else "is in service"
        return {"changed": False, "msg": f"{node.name} {message}."}
    stays_down = bool(node.earlier_reason) and "DOWN" in node.states
    if not check:
        slurm.update(node, *(["State=UNDRAIN", f"Reason={node.earlier_reason}"] if stays_down else ["State=RESUME"]))
    message = f"stays out of service: {node.earlier_reason}" if stays_down else "is back in service"
    return {"changed": True, "msg": f"{node.name} {message}."}


def _has_registered(node: Node) -> bool:
    """If slurmctld learns of a reboot only after the RESUME, it marks the node down under a reason of its own."""
    uptime = files.peek("/proc/uptime").split()
    is_here = uptime and _short(node.hostname) == _short(socket.gethostname())
    booted = int(time.time() - float(uptime[0])) if is_here else 0
    return "NOT_RESPONDING" not in node.states and (node.slurmd_started or booted) >= booted


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    slurm = Slurm(params["scontrol"])
    node = slurm.node(params["name"]) if params["name"] else slurm.find(params["hostname"] or socket.gethostname())
    reach = drained if params["state"] == "drained" else returned
    return {"name": node.name, "deferred": False, **reach(slurm, node, params["timeout"], check)}
