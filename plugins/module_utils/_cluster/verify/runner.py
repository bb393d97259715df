"""Run test pods to their end, and leave none behind."""

from __future__ import annotations

import contextlib
import itertools
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import partial

from ..._core import wait
from ..._core.errors import GpuError
from ..._node.verify.verdict import FAILED, PROVED, Verdict
from ..client import status
from ..client.kubectl import Kubectl, Object
from ..client.objects import labels_of, name_of
from ..nodes import resources
from . import claims, probes
from .probes import CLAIMS_LABEL, RUN_LABEL, UNPROVED, Probe

PREFIX = "gpu-verify-"
ABANDONED_SECONDS = 3600
RELEASE_SECONDS = 30
# The reasons that HAMi's scheduler gives for a node whose GPUs are taken.
HAMI_IS_FULL = r"CardInsufficient(Memory|Core)|Card(TimeSlicing|ComputeUnits)Exhausted|ExclusiveDeviceAllocateConflict"
DENIED = r"denied (the )?request"


@dataclass
class Runner:
    kubectl: Kubectl
    namespace: str
    image: str
    code: str
    timeout: int
    name: str = field(default_factory=lambda: f"{PREFIX}{secrets.token_hex(4)}")
    verdicts: dict[Probe, Verdict] = field(default_factory=dict)
    devices: dict[Probe, str] = field(default_factory=dict)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def check_rights(self) -> None:
        for verb in ("create", "list", "delete"):
            self.kubectl.require(verb, "pods", self.namespace, "verification")
            self.kubectl.require(verb, "priorityclasses.scheduling.k8s.io", None, "verification")

    def run(self, wanted: Sequence[Probe]) -> None:
        if with_claims := any(probe.claim for probe in wanted):
            for verb in ("create", "list", "delete"):
                self.kubectl.require(verb, claims.TEMPLATES, self.namespace, "verification")
            self.kubectl.require("delete", claims.CLAIMS, self.namespace, "verification")
        self._sweep()
        self.kubectl.send("create", [probes.priority_class(self.name, with_claims)])
        try:
            self._watch(self._start(wanted))
        finally:
            # An error here must not hide the one that led here. A later run sweeps up.
            with contextlib.suppress(GpuError):
                self._remove(self.name, with_claims, await_release=with_claims)

    def _start(self, wanted: Sequence[Probe]) -> dict[str, Probe]:
        named = {f"{self.name}-{next(self._numbers)}": probe for probe in self._with_devices(wanted)}
        templates = [
            claims.template(probe.claim.api_version, probe.claim.chosen, name, self.namespace, {RUN_LABEL: self.name})
            for name, probe in named.items()
            if probe.claim and probe.claim.chosen
        ]
        settings = (self.name, self.namespace, self.image, self.code, self.timeout)
        pods = {name: probes.pod(probe, name, *settings) for name, probe in named.items()}
        if allocating := [pods[name] for name, probe in named.items() if not probe.tests_isolation]:
            self.kubectl.send("create", [*templates, *allocating])
        for name in self._denied({name: pods[name] for name, probe in named.items() if probe.tests_isolation}):
            self.verdicts[named.pop(name)] = Verdict(PROVED)
        return named

    def _with_devices(self, wanted: Sequence[Probe]) -> list[Probe]:
        """Choose a free device for each claim. A probe for which there is none gets its verdict instead."""
        claiming = any(probe.claim for probe in wanted)
        held = claims.held(self.kubectl, f"{self.namespace}/{PREFIX}") if claiming else set()
        chosen = []
        for probe in wanted:
            if not probe.claim:
                chosen.append(probe)
            elif device := probe.claim.next_device(held):
                chosen.append(replace(probe, claim=replace(probe.claim, chosen=device, tries=probe.claim.tries + 1)))
            else:
                self.verdicts[probe] = Verdict(UNPROVED, f"other claims hold all of its {probe.resource}")
        return chosen

    def _denied(self, pods: dict[str, Object]) -> list[str]:
        """Create the pods that test isolation, and return those that an admission policy denies, which isolates too."""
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
        if wait.until_clear(partial(self._poll, running), self.timeout - status.POLL_SECONDS, status.POLL_SECONDS):
            # A pod that the last round made anew needs a moment to show what holds it up.
            time.sleep(status.POLL_SECONDS)
            self._poll(running, late=True)

    def _poll(self, running: dict[str, Probe], late: bool = False) -> bool:
        """Take the pods that have a verdict out of `running`, and return whether any are left. If `late`, none is."""
        pods, again = self._pods(), []
        for name, probe in list(running.items()):
            found = self._judge(probe, pods[name], late) if name in pods else Verdict(FAILED, "its pod was deleted")
            if found:
                self.verdicts[running.pop(name)] = found
            elif probes.was_turned_away(pods[name]) or status.unschedulable(pods[name]):
                # A new pod is tried at once, where the scheduler might take minutes to look at this one again.
                kinds = f"pod,{claims.TEMPLATES}" if probe.claim else "pod"
                self.kubectl.run("delete", kinds, name, f"--namespace={self.namespace}", "--wait=false")
                again.append(running.pop(name))
        running.update(self._start(again))
        return bool(running)

    def _judge(self, probe: Probe, pod: Object, late: bool) -> Verdict | None:
        found = probes.outcome(probe, pod)
        if visible := (probes.report(pod) or {}).get("visible"):
            self.devices[probe] = visible[0]
        if not found and status.unschedulable(pod) and not probes.was_turned_away(pod) and self._is_full(probe, pod):
            found = Verdict(UNPROVED, f"other pods hold all of its {probe.resource}")
        if not found and late:
            why = status.last_warning(self.kubectl, pod) or status.trouble(pod)
            found = Verdict(FAILED, f"the test pod did not end within {self.timeout} s: {why}")
        return found

    def _is_full(self, probe: Probe, unscheduled: Object) -> bool:
        """Return whether others hold every GPU. The scheduler says so of a node whose plugin is gone, so count."""
        if probe.resource is None or probe.claim:
            return False
        offered = resources.of_node(self.kubectl.get("node", probe.node) or {}).get(probe.resource, 0)
        others = [pod for pod in resources.holders(self.kubectl, probe.node) if not name_of(pod).startswith(self.name)]
        held = sum(resources.held(pod, probe.resource) for pod in others)
        if not (offered and held) or held >= offered or not probe.memory_mib:
            return bool(offered and held >= offered)
        # HAMi's GPUs run out of memory before they run out of shares. Older releases say so only in events.
        events = (event.get("message", "") for event in status.warnings(self.kubectl, unscheduled))
        return bool(re.search(HAMI_IS_FULL, " ".join([status.unschedulable(unscheduled) or "", *events])))

    def _sweep(self) -> None:
        """Remove what a run that was killed has left."""
        for item in self.kubectl.list("priorityclasses", labels=RUN_LABEL):
            made = datetime.strptime(item["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z")
            if (datetime.now(timezone.utc) - made).total_seconds() > ABANDONED_SECONDS + self.timeout:
                self._remove(name_of(item), CLAIMS_LABEL in labels_of(item))

    def _remove(self, run: str, with_claims: bool, *, await_release: bool = False) -> None:
        """Delete a run's objects. Only the DRA driver can release a claim, and the next step may stop that driver."""
        kinds = ["pods", *([claims.TEMPLATES, claims.CLAIMS] if with_claims else []), "priorityclasses"]
        waiting = f"--timeout={RELEASE_SECONDS}s" if await_release else "--wait=false"
        words = (f"--namespace={self.namespace}", f"--selector={RUN_LABEL}={run}", waiting)
        self.kubectl.run("delete", ",".join(kinds), *words)
