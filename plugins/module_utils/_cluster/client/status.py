"""Find a DaemonSet's pods, tell why a pod is not running, and wait for a rollout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..._core import wait
from ..._core.errors import GpuError
from .kubectl import Kubectl, Object
from .objects import condition, container_statuses, dig, namespace_of, qualified_name

POLL_SECONDS = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Daemon:
    """This is a DaemonSet with its pods."""

    daemon_set: Object
    pods: dict[str, Object]
    """The keys are nodes."""

    def __str__(self) -> str:
        return qualified_name(self.daemon_set)

    @property
    def spec(self) -> Object:
        return dict(self.daemon_set["spec"]["template"]["spec"])


def pods_of(kubectl: Kubectl, daemon_set: Object) -> dict[str, Object]:
    """Return a DaemonSet's pods by node. Of two pods on one node, the newer counts."""
    metadata = daemon_set["metadata"]
    selector = ",".join(map("=".join, dig(daemon_set, "spec", "selector", "matchLabels", default={}).items()))
    pods = kubectl.list("pods", metadata["namespace"], labels=selector)
    return {
        pod["spec"]["nodeName"]: pod
        for pod in sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
        if pod["spec"].get("nodeName")
        and any(owner["uid"] == metadata["uid"] for owner in pod["metadata"].get("ownerReferences", []))
    }


def unschedulable(item: Object) -> str | None:
    scheduled = condition(item, "PodScheduled")
    return scheduled.get("message", "unschedulable") if scheduled.get("status") == "False" else None


def trouble(item: Object) -> str:
    """Return why a pod is not running, as far as its status says."""
    states = [each["state"] for each in container_statuses(item)]
    stops = [stop for state in states for stop in (state.get("waiting"), state.get("terminated")) if stop]
    stops = [stop for stop in stops if stop.get("reason") != "Completed"]
    told: Object = item["status"] if dig(item, "status", "reason") else next(iter(stops), {})
    text = unschedulable(item) or ": ".join(filter(None, [told.get("reason"), told.get("message")]))
    return " ".join((text or str(dig(item, "status", "phase", default="unknown"))).split())[:600]


def last_warning(kubectl: Kubectl, item: Object) -> str | None:
    """Return the last warning. Only events tell why a sandbox does not start, or why a DaemonSet makes no pod."""
    events = warnings(kubectl, item)
    last = max(events, key=lambda event: str(dig(event, "lastTimestamp") or dig(event, "eventTime")), default={})
    return " ".join(last.get("message", "").split())[:600] or None


def warnings(kubectl: Kubectl, item: Object) -> Sequence[Object]:
    about = f"involvedObject.uid={item['metadata']['uid']},type=Warning"
    try:
        return kubectl.list("events", namespace_of(item), fields=about)
    except GpuError:
        return []


def await_rollout(observe: Callable[[], T], remaining: Callable[[T], int], seconds: float) -> T:
    """Return the last observation, once nothing remains or that count has not fallen for `seconds`."""
    found = observe()
    while fewest := remaining(found):
        for _left in wait.attempts(seconds, POLL_SECONDS):
            if remaining(found := observe()) < fewest:
                break
        else:
            break
    return found
