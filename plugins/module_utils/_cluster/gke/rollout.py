"""Wait until gpu-node is Ready on every node of a pool, and pass the run's consent to it meanwhile."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._core.errors import Failed, GpuError
from ..client import objects, owned, status
from ..client.kubectl import Kubectl, Object
from ..client.objects import name_of, namespace_of
from ..device_plugin.plugins import Plugin
from . import manifests
from .pool import POOL


@contextlib.contextmanager
def disruption_allowed(kubectl: Kubectl, pool: str, namespace: str, seconds: int) -> Iterator[None]:
    """Let the pool's pods restart containerd, disruptively if need be, for the length of this block.

    The consent ends after `seconds` even if the run is killed, and the next run then removes the ConfigMap.
    """
    name, until = manifests.consent_name(pool), str(int(time.time()) + seconds)
    item = objects.make("v1", "ConfigMap", name, namespace, data={manifests.CONSENT_KEY: until})
    item["metadata"]["labels"][owned.POOL_LABEL] = pool
    owned.apply(kubectl, item)
    try:
        yield
    finally:
        # An error here must not hide the one that led here.
        with contextlib.suppress(GpuError):
            kubectl.run("delete", "ConfigMap", name, f"--namespace={namespace}", "--ignore-not-found")


class Progress(NamedTuple):
    agent: Plugin
    behind: list[str]

    def remaining(self) -> int:
        """Return how many nodes are behind. A change that the controller has yet to see counts as one."""
        return len(self.behind) or (0 if self.agent.is_observed else 1)


def wait(kubectl: Kubectl, pool: str, agent: Object, installer: Object | None, timeout: int) -> None:
    """Wait for the pool's agents. `timeout` is for each step of progress, since a change reaches one node at a time."""

    def observe() -> Progress:
        rolling = _observe(kubectl, agent)
        done = [name for name, pod in rolling.pods.items() if objects.is_ready(pod) and rolling.is_current(pod)]
        nodes = map(name_of, kubectl.list("nodes", labels=f"{POOL}={pool}"))
        return Progress(rolling, [name for name in nodes if name not in done])

    last = status.await_rollout(observe, Progress.remaining, timeout)
    if last.remaining():
        raise Failed(_explain(kubectl, last.agent, installer, last.behind, timeout))


def _observe(kubectl: Kubectl, wanted: Object) -> Plugin:
    live = kubectl.get("daemonset", name_of(wanted), namespace_of(wanted))
    if live is None:
        raise Failed(f"The DaemonSet {name_of(wanted)} was deleted during the run.")
    return Plugin(live, status.pods_of(kubectl, live))


def _explain(kubectl: Kubectl, agent: Plugin, installer: Object | None, behind: Sequence[str], timeout: int) -> str:
    lines = [f"gpu-node is not Ready on {len(behind)} node(s) after {timeout} s. It keeps trying."]
    installing = _observe(kubectl, installer).pods if installer else {}
    # A node that only waits its turn comes last.
    for name in sorted(behind, key=lambda name: objects.is_ready(agent.pods.get(name, {})))[:3]:
        pod = agent.pods.get(name)
        why = _state(kubectl, pod) if pod else status.last_warning(kubectl, agent.daemon_set) or "it has no pod"
        lines.append(f"{name}: {why}")
        if name in installing and not objects.is_ready(installing[name]):
            lines.append(f"{name}, the driver's installer: {_state(kubectl, installing[name])}")
    return "\n".join(lines)


def _state(kubectl: Kubectl, pod: Object) -> str:
    """Return the last line from the first container that is not done, or else why that has not started."""
    if objects.is_ready(pod):
        return "it waits for its turn"
    if container := next((each["name"] for each in objects.container_statuses(pod) if not each["ready"]), None):
        words = (name_of(pod), f"--namespace={namespace_of(pod)}", f"--container={container}", "--tail=1")
        with contextlib.suppress(Failed):
            if line := kubectl.run("logs", *words).out.strip():
                return line[:1000]
    return status.last_warning(kubectl, pod) or status.trouble(pod)
