"""Changes to a cluster that would harm what runs in it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..client.kubectl import Kubectl
from ..client.objects import dig, name_of
from ..nodes import hosts, resources
from . import plugins, support
from .charts import Values
from .release import Release
from .support import Support

OPERANDS = {"nvidia-driver-daemonset": "driver", "nvidia-container-toolkit-daemonset": "toolkit"}


def require_idle(kubectl: Kubectl, nodes: Collection[str], harm: str | None) -> None:
    users = [name_of(pod) for pod in resources.holders(kubectl) if pod["spec"]["nodeName"] in nodes] if harm else []
    if users:
        raise GpuError(
            f"{harm}, and these pods have GPUs: {hosts.listing(users)}. Drain the nodes, or set gpu_allow_disruption."
        )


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
        raise GpuError(f"The plugin also serves nodes that are not in this run. {' '.join(found)}")


def refuse_removing_operands(kubectl: Kubectl) -> None:
    """Our values turn these off. The driver would go, and the toolkit takes its handlers along as it stops."""
    for item in kubectl.list("daemonsets"):
        part = next((part for prefix, part in OPERANDS.items() if name_of(item).startswith(prefix)), None)
        if part and plugins.pods_of(kubectl, item):
            raise GpuError(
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
    """`others` are those of the plugin's nodes that this run does not set up."""
    plan = release.plan(values)
    if plan.steps:
        refuse_unready_others(others, strategy)
    if plan.steps and not allow_disruption and not _changes_only_the_plugins_rights(release, values):
        require_idle(release.cluster, nodes, harm_of_values(dig(release.installed, "values"), values))
    return plan


def _changes_only_the_plugins_rights(release: Release, values: Values) -> bool:
    """The MPS daemon has a securityContext of its own, so such a change does not restart it."""
    old, new = ({**each, "securityContext": None} for each in (release.values, values))
    return old == new and (release.installed_version or "").lstrip("v") == release.version.lstrip("v")
