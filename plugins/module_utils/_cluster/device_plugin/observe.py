"""Read what a run of _gpu_cluster needs to know of the cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import has_labels
from ..nodes import hosts, labels
from ..nodes.hosts import Host
from ..nodes.labels_and_taints import record_of
from . import plugins, previous_run
from .charts import Chart
from .plugins import Plugin
from .support import Support


@dataclass(frozen=True)
class Observed:
    matched: dict[str, Host]
    supports: dict[str, Support]
    """This covers the play's hosts and the cluster's other GPU nodes, since one plugin serves them all."""
    nodes: dict[str, Object] = field(default_factory=dict)
    found: list[Plugin] = field(default_factory=list)
    """These are all the NVIDIA device plugins of the cluster."""
    warnings: list[str] = field(default_factory=list)

    @property
    def running(self) -> list[Plugin]:
        return plugins.on(self.found, self.supports)

    @property
    def own(self) -> dict[str, Support]:
        return {name: self.supports[name] for name in self.matched}

    @property
    def candidates(self) -> list[Plugin]:
        """Return the plugins that an earlier run may have installed, first those on the play's hosts."""
        found = [plugin for plugin in self.found if not plugin.selects_pools]
        return sorted(found, key=lambda plugin: self.matched.keys().isdisjoint(plugin.pods))

    @property
    def tolerate(self) -> list[str]:
        """Return the keys of the taints that other runs have given to other nodes."""
        others = (self.nodes[name] for name in self.supports if name not in self.matched)
        return [key for node in others for key in record_of(node)["tolerate"]]

    @property
    def tolerated_before(self) -> list[str]:
        return [key for name in self.matched for key in record_of(self.nodes.get(name, {}))["tolerate"]]

    @property
    def vm_nodes(self) -> bool:
        others = (node for name, node in self.nodes.items() if name not in self.matched)
        return any(labels.is_for_machines(node) and labels.WORKLOAD in record_of(node)["labels"] for node in others)


def hosts_alone(given: Sequence[Host]) -> Observed:
    matched = hosts.guess(given)
    return Observed(matched, {name: Support.of_host(host.info) for name, host in matched.items()})


def cluster(kubectl: Kubectl, given: Sequence[Host]) -> Observed:
    nodes = objects.nodes_by_name(kubectl)
    matched, warnings = hosts.match(given, list(nodes.values()))
    supports = {name: Support.of_node(nodes[name], vars(Support.of_host(host.info))) for name, host in matched.items()}
    return Observed(matched, supports, nodes, plugins.find(kubectl), warnings)


def for_chart(seen: Observed, chart: Chart) -> Observed:
    """Add the other nodes that the chart serves, and the labels and taints that the hosts keep from earlier runs."""
    supports = dict(seen.supports)
    # HAMi serves only the nodes that have its label, unless its values say otherwise. Another plugin may have the rest.
    with_hami = {name for plugin in seen.found if plugin.is_hami for name in plugin.pods}
    for name, node in seen.nodes.items():
        is_served = has_labels(node, {labels.PRESENT: "true"}) and (
            name in with_hami or has_labels(node, chart.node_labels)
        )
        if is_served and name not in seen.matched and not labels.is_for_machines(node):
            supports[name] = Support.recorded(node)
    matched = {
        name: replace(
            host,
            labels=previous_run.named_labels(seen.nodes.get(name), seen.found) if host.labels is None else host.labels,
            taints=previous_run.taints(seen.nodes.get(name)) if host.taints is None else host.taints,
        )
        for name, host in seen.matched.items()
    }
    return replace(seen, matched=matched, supports=supports)
