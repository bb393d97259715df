"""Run test pods to their end, and leave none behind."""

from __future__ import annotations

import contextlib
import itertools
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone

from ..._core.errors import GpuError
from ..._node.verify.verdict import FAILED, PROVED, Verdict
from ..client.kubectl import Kubectl, Object
from ..client.objects import dig, name_of
from ..nodes import resources
from . import probes
from .probes import RUN_LABEL, UNPROVED, Probe

POLL_SECONDS = 1
ABANDONED_SECONDS = 3600
# The reasons that HAMi's scheduler gives for a node whose GPUs are taken.
HAMI_IS_FULL = r"CardInsufficient(Memory|Core)|Card(TimeSlicing|ComputeUnits)Exhausted|ExclusiveDeviceAllocateConflict"
DENIED = r"denied (the )?request"


@dataclass
class Trial:
    kubectl: Kubectl
    namespace: str
    image: str
    code: str
    timeout: int
    name: str = field(default_factory=lambda: f"gpu-verify-{secrets.token_hex(4)}")
    verdicts: dict[Probe, Verdict] = field(default_factory=dict)
    devices: dict[Probe, str] = field(default_factory=dict)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def check_rights(self) -> None:
        for verb in ("create", "list", "delete"):
            self.kubectl.require(verb, "pods", self.namespace, "verification")
            self.kubectl.require(verb, "priorityclasses.scheduling.k8s.io", None, "verification")

    def run(self, wanted: Sequence[Probe]) -> None:
        self._sweep()
        self.kubectl.send("create", [probes.priority_class(self.name)])
        try:
            self._watch(self._start(wanted))
        finally:
            # An error here must not hide the one that led here. A later run sweeps up.
            with contextlib.suppress(GpuError):
                self._remove(self.name)

    def _start(self, wanted: Sequence[Probe]) -> dict[str, Probe]:
        named = {f"{self.name}-{next(self._numbers)}": probe for probe in wanted}
        settings = (self.name, self.namespace, self.image, self.code, self.timeout)
        pods = {name: probes.pod(probe, name, *settings) for name, probe in named.items()}
        if honest := [pods[name] for name, probe in named.items() if not probe.cheats]:
            self.kubectl.send("create", honest)
        cheats = [name for name, probe in named.items() if probe.cheats]
        for name in self._denied({name: pods[name] for name in cheats}):
            self.verdicts[named.pop(name)] = Verdict(PROVED)
        return named

    def _denied(self, pods: dict[str, Object]) -> list[str]:
        """Create pods that cheat, and return those that an admission policy turns away, which also stops cheating."""
        try:
            if pods:
                self.kubectl.send("create", list(pods.values()))
        except GpuError as error:
            if not re.search(DENIED, str(error)):
                raise
            return sorted(pods.keys() - self._pods().keys())
        return []

    def _pods(self) -> dict[str, Object]:
        found = self.kubectl.list("pods", self.namespace, labels=f"{RUN_LABEL}={self.name}")
        return {name_of(pod): pod for pod in found}

    def _watch(self, running: dict[str, Probe]) -> None:
        deadline = time.monotonic() + self.timeout
        while running:
            time.sleep(POLL_SECONDS)
            late = time.monotonic() > deadline
            pods = self._pods()
            again = []
            for name, probe in list(running.items()):
                found = self._judge(probe, pods[name], late) if name in pods else Verdict(FAILED, "its pod was deleted")
                if found:
                    self.verdicts[running.pop(name)] = found
                elif probes.was_turned_away(pods[name]) or probes.unschedulable(pods[name]):
                    # A new pod is tried at once, where the scheduler might take minutes to look at this one again.
                    self.kubectl.run("delete", "pod", name, f"--namespace={self.namespace}", "--wait=false")
                    again.append(running.pop(name))
            running.update(self._start(again))

    def _judge(self, probe: Probe, pod: Object, late: bool) -> Verdict | None:
        found = probes.outcome(probe, pod)
        if visible := (probes.report(pod) or {}).get("visible"):
            self.devices[probe] = visible[0]
        if not found and probes.unschedulable(pod) and not probes.was_turned_away(pod) and self._is_full(probe, pod):
            found = Verdict(UNPROVED, f"other pods hold all of its {probe.resource}")
        if not found and late:
            why = last_warning(self.kubectl, pod) or probes.trouble(pod)
            found = Verdict(FAILED, f"the test pod did not end within {self.timeout} s: {why}")
        return found

    def _is_full(self, probe: Probe, unscheduled: Object) -> bool:
        """The scheduler says the same of a node whose plugin is gone, so count."""
        if probe.resource is None:
            return False
        offered = resources.of_node(self.kubectl.get("node", probe.node) or {}).get(probe.resource, 0)
        others = [pod for pod in resources.holders(self.kubectl, probe.node) if not name_of(pod).startswith(self.name)]
        held = sum(resources.held(pod, probe.resource) for pod in others)
        if not (offered and held) or held >= offered or not probe.memory_mib:
            return bool(offered and held >= offered)
        # HAMi's GPUs run out of memory before they run out of shares. Older releases say so only in events.
        events = (event.get("message", "") for event in _warnings(self.kubectl, unscheduled))
        return bool(re.search(HAMI_IS_FULL, " ".join([probes.unschedulable(unscheduled) or "", *events])))

    def _sweep(self) -> None:
        """Remove what a run that was killed has left."""
        for item in self.kubectl.list("priorityclasses", labels=RUN_LABEL):
            made = datetime.strptime(item["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z")
            if (datetime.now(timezone.utc) - made).total_seconds() > ABANDONED_SECONDS + self.timeout:
                self._remove(name_of(item))

    def _remove(self, run: str) -> None:
        words = (f"--namespace={self.namespace}", f"--selector={RUN_LABEL}={run}", "--wait=false")
        self.kubectl.run("delete", "pods,priorityclasses", *words)


def last_warning(kubectl: Kubectl, item: Object) -> str | None:
    """Only events tell why a pod's sandbox does not start, or why a DaemonSet makes no pod."""
    events = _warnings(kubectl, item)
    last = max(events, key=lambda event: str(dig(event, "lastTimestamp") or dig(event, "eventTime")), default={})
    return " ".join(last.get("message", "").split())[:600] or None


def _warnings(kubectl: Kubectl, item: Object) -> Sequence[Object]:
    about = f"involvedObject.uid={item['metadata']['uid']},type=Warning"
    try:
        return kubectl.list("events", item["metadata"]["namespace"], fields=about)
    except GpuError:
        return []
