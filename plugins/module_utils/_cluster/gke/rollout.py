"""Wait until gpu-node is Ready on every node of a pool."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from ..._core.errors import GpuError
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import name_of
from ..device_plugin import plugins
from ..device_plugin.plugins import Plugin
from ..verify import probes, runner
from .pool import POOL


def wait(kubectl: Kubectl, pool: str, agent: Object, installer: Object | None, timeout: int) -> None:
    """`timeout` is for each step of progress, since a change reaches one node at a time."""
    deadline, fewest = 0.0, None
    while True:
        rolling = _observe(kubectl, agent)
        nodes = map(name_of, kubectl.list("nodes", labels=f"{POOL}={pool}"))
        pods = {name: rolling.pods.get(name) for name in nodes}
        behind = [name for name, pod in pods.items() if not (pod and objects.is_ready(pod) and rolling.is_current(pod))]
        if not behind and rolling.is_observed:
            return
        if fewest is None or len(behind) < fewest:
            deadline, fewest = time.monotonic() + timeout, len(behind)
        if time.monotonic() > deadline:
            raise GpuError(_explain(kubectl, rolling, installer, behind, timeout))
        time.sleep(runner.POLL_SECONDS)


def _observe(kubectl: Kubectl, wanted: Object) -> Plugin:
    live = kubectl.get("daemonset", name_of(wanted), wanted["metadata"]["namespace"])
    if live is None:
        raise GpuError(f"The DaemonSet {name_of(wanted)} was deleted during the run.")
    return Plugin(live, plugins.pods_of(kubectl, live))


def _explain(kubectl: Kubectl, agent: Plugin, installer: Object | None, behind: Sequence[str], timeout: int) -> str:
    lines = [f"gpu-node is not Ready on {len(behind)} node(s) after {timeout} s. It keeps trying."]
    installing = _observe(kubectl, installer).pods if installer else {}
    # A node that only waits its turn comes last.
    for name in sorted(behind, key=lambda name: objects.is_ready(agent.pods.get(name, {})))[:3]:
        pod = agent.pods.get(name)
        why = _state(kubectl, pod) if pod else runner.last_warning(kubectl, agent.daemon_set) or "it has no pod"
        lines.append(f"{name}: {why}")
        if name in installing and not objects.is_ready(installing[name]):
            lines.append(f"{name}, the driver's installer: {_state(kubectl, installing[name])}")
    return "\n".join(lines)


def _state(kubectl: Kubectl, pod: Object) -> str:
    """The last line from the first container that is not done, or else why that has not started."""
    if objects.is_ready(pod):
        return "it waits for its turn"
    for container in [each["name"] for each in objects.container_statuses(pod) if not each["ready"]][:1]:
        with contextlib.suppress(GpuError):
            words = (
                name_of(pod),
                f"--namespace={pod['metadata']['namespace']}",
                f"--container={container}",
                "--tail=1",
            )
            if line := kubectl.run("logs", *words).out.strip():
                return line[:1000]
    return runner.last_warning(kubectl, pod) or probes.trouble(pod)
