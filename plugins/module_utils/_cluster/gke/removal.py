"""Take a pool's objects out of the cluster, and with the last pool those that all share."""

from __future__ import annotations

from ..._core.plan import Plan
from ..client import objects, owned
from ..client.kubectl import Kubectl
from ..client.objects import labels_of
from ..device_plugin import guards, removal
from ..device_plugin.release import Release
from .manifests import QUOTA
from .pool import Pool


def plan(kubectl: Kubectl, pool: Pool, releases: list[Release], allow_disruption: bool) -> Plan:
    """The pool's own objects go last, so that a run which is cut off can be finished."""
    everyones = owned.of_pools(kubectl)
    own = [item for item in everyones if labels_of(item)[owned.POOL_LABEL] == pool.name]
    if not own:
        return Plan(warnings=[f"The cluster has nothing of the pool {pool.name}."])
    if not allow_disruption:
        guards.require_idle(kubectl, pool.node_names, removal.HARM)
    result = Plan()
    if len(own) == len(everyones):
        shared = [kubectl.get("resourcequota", QUOTA, releases[0].namespace)]
        if not any(map(removal.is_marked, pool.cluster)):
            shared.append(kubectl.get("runtimeclass", objects.CDI_CLASS))
        result.extend(removal.plan_shared(kubectl, releases, shared))
    result.extend(owned.plan_delete(kubectl, own))
    return result
