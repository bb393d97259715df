"""Evict a node's pods with `kubectl drain`, which keeps to disruption budgets."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from ..._core.commands import Result
from ..._core.errors import Refused
from ..client.kubectl import Kubectl, Object, failure
from ..client.objects import labels_of, qualified_name
from ..nodes.hosts import listing
from .daemon_pods import is_live

# kubelet gives even a pod without a grace period 2 seconds to stop, and then has its claims unprepared.
VANISHED_SECONDS = 10
GRACE = "terminationGracePeriodSeconds"


def refuse_machines(name: str, pods: Sequence[Object]) -> None:
    machines = [
        qualified_name(pod) for pod in pods if labels_of(pod).get("kubevirt.io") == "virt-launcher" and is_live(pod)
    ]
    if machines:
        raise Refused(
            f"Virtual machines run on {name}, and a drain stops those that cannot migrate: {listing(machines)}. "
            "Move or stop them, or set nvidia_upgrade_stop_vms."
        )


def pending(kubectl: Kubectl, name: str, options: Sequence[str]) -> list[str]:
    """Return the pods that a drain would evict, as namespace/name. Raise Refused if it would refuse one."""
    result = _drain(kubectl, name, options, "--dry-run=client")
    if result.code and (refusal := re.search(r"cannot delete .*", result.err, re.DOTALL)):
        reasons = dict.fromkeys(line for line in result.err.splitlines() if line.startswith("cannot delete "))
        raise Refused(
            f"`kubectl drain` refuses pods on {name}: {'; '.join(reasons) or refusal[0].strip()}. "
            "Move them, or add the flags that it names to nvidia_upgrade_drain_options."
        )
    if result.code:
        raise failure(result, "kubectl drain")
    return re.findall(r"^evicting pod (\S+)", result.out, re.MULTILINE)


def evict(kubectl: Kubectl, name: str, options: Sequence[str], timeout: int) -> list[str]:
    """Evict the pods, and return those that are left when the time is up."""
    # To kubectl, 0 means for ever.
    seconds = max(timeout, 1)
    deadline = time.monotonic() + seconds
    result = _drain(kubectl, name, options, "--dry-run=none", f"--timeout={seconds}s", seconds=seconds)
    if result.code and time.monotonic() < deadline:
        raise failure(result, "kubectl drain")
    return pending(kubectl, name, options) if result.code else []


def outwait_vanished(claiming: Sequence[Object], options: Sequence[str]) -> None:
    """Give kubelet time for evicted pods with claims that had no grace period, since those leave the API at once."""
    graces = [0 if "--grace-period=0" in options else each["spec"].get(GRACE) for each in claiming]
    if 0 in graces:
        time.sleep(VANISHED_SECONDS)


def _drain(kubectl: Kubectl, name: str, options: Sequence[str], *ours: str, seconds: int = 0) -> Result:
    for word in options:
        # kubectl would take any other word for one more node, and our flags too after a bare `--`.
        if not re.match(r"--\w", word):
            raise Refused(f"{word!r} in nvidia_upgrade_drain_options is not of the form --flag or --flag=value.")
    # Ours come last to win, and first in case an option swallows the word after it.
    words = ["drain", name, "--ignore-daemonsets", *ours, *options, *ours]
    return kubectl.run(*words, allowed=(0, 1), timeout=seconds + 120)
