"""Refuse the changes to a cluster that would harm what runs in it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._core import consent
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..client import status
from ..client.kubectl import Kubectl
from ..client.objects import dig, name_of
from ..nodes import hosts, resources
from . import support
from .charts import Values
from .release import Release
from .support import Support

OPERANDS = {"nvidia-driver-daemonset": "driver", "nvidia-container-toolkit-daemonset": "toolkit"}


def require_idle(kubectl: Kubectl, nodes: Collection[str], harm: str | None, allowed: bool) -> None:
    """Raise Refused if a change does `harm` to pods that hold GPUs on these nodes, and that is not allowed."""
    holders = resources.holders(kubectl) if harm and not allowed else []
    if users := [name_of(pod) for pod in holders if pod["spec"]["nodeName"] in nodes]:
        harm = f"{harm}, and these pods have GPUs: {hosts.listing(users)}."
        consent.require_disruption(allowed, harm, "Drain the nodes")


def harm_of_values(old: Values | None, new: Values) -> str | None:
    before, after = _sharing(old), _sharing(new)
    if "mps:" in before + after:
        return "This change starts or restarts the MPS daemon, which takes the GPUs from their users"
    if old is not None and before != after:
        return "A change of sharing renames the devices, so kubelet would hand out those in use a second time"
    return None


def _sharing(values: Values | None) -> str:
    configs = [dig(values, *path, default={}) for path in (("config", "map"), ("devicePlugin", "config", "data"))]
    return "".join(str(text) for config in configs for text in config.values())


def refuse_unready_others(others: Mapping[str, Support], strategy: str) -> None:
    if found := support.gaps(others, strategy):
        raise Refused(f"The plugin also serves nodes that are not in this run. {' '.join(found)}")


def refuse_removing_operands(kubectl: Kubectl) -> None:
    """Raise Refused if the Operator runs a driver or a toolkit. Our values would remove either, and the handlers."""
    for item in kubectl.list("daemonsets"):
        part = next((part for prefix, part in OPERANDS.items() if name_of(item).startswith(prefix)), None)
        if part and status.pods_of(kubectl, item):
            raise Refused(
                f"The GPU Operator still runs its {part} ({name_of(item)}), and these values would take that from "
                f"every node. Drain the nodes and set {part}.enabled=false in its own values first, then run again."
            )


def plan_release(
    release: Release,
    values: Values,
    strategy: str,
    nodes: Collection[str],
    others: Mapping[str, Support],
    allow_disruption: bool,
) -> Plan:
    """Plan the release, unless it does harm. `others` are those of the plugin's nodes that this run does not set up."""
    plan = release.plan(values)
    if plan.steps:
        refuse_unready_others(others, strategy)
    if plan.steps and not _changes_only_the_plugins_rights(release, values):
        require_idle(release.cluster, nodes, harm_of_values(dig(release.installed, "values"), values), allow_disruption)
    return plan


def _changes_only_the_plugins_rights(release: Release, values: Values) -> bool:
    """Return whether only the securityContext changes. The MPS daemon has its own, so that does not restart it."""
    old, new = ({**each, "securityContext": None} for each in (release.values, values))
    return old == new and (release.installed_version or "").lstrip("v") == release.version.lstrip("v")
