"""What a run of gpu_cluster finds in the cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..nodes import hosts, labels, labels_and_taints
from ..nodes.hosts import Host
from . import plugins, previous_run
from .charts import Chart
from .plugins import Plugin
from .support import Support


@dataclass(frozen=True)
class Seen:
    matched: dict[str, Host]
    supports: dict[str, Support]
    """Of the play's hosts, and of the cluster's other GPU nodes: one plugin serves them all."""
    nodes: dict[str, Object] = field(default_factory=dict)
    found: list[Plugin] = field(default_factory=list)
    """Every NVIDIA device plugin of the cluster."""
    warnings: list[str] = field(default_factory=list)

    @property
    def running(self) -> list[Plugin]:
        return plugins.on(self.found, self.supports)

    @property
    def candidates(self) -> list[Plugin]:
        """The plugins that an earlier run may have installed, first those on the play's hosts."""
        found = [plugin for plugin in self.found if not plugin.selects_pools]
        return sorted(found, key=lambda plugin: self.matched.keys().isdisjoint(plugin.pods))

    @property
    def tolerate(self) -> list[str]:
        """The keys of the taints that other runs have given to other nodes."""
        others = (self.nodes[name] for name in self.supports if name not in self.matched)
        return [key for node in others for key in labels_and_taints.record(node)["tolerate"]]

    @property
    def tolerated_before(self) -> list[str]:
        return [key for name in self.matched for key in labels_and_taints.record(self.nodes.get(name, {}))["tolerate"]]

    @property
    def vm_nodes(self) -> bool:
        others = (node for name, node in self.nodes.items() if name not in self.matched)
        return any(
            labels.is_for_machines(node) and labels.WORKLOAD in labels_and_taints.record(node)["labels"]
            for node in others
        )


def hosts_alone(given: Sequence[Host]) -> Seen:
    matched = hosts.guess(given)
    return Seen(matched, {name: Support.of_host(host.info) for name, host in matched.items()})


def cluster(kubectl: Kubectl, given: Sequence[Host]) -> Seen:
    nodes = {objects.name_of(node): node for node in kubectl.list("nodes")}
    matched, warnings = hosts.match(given, list(nodes.values()))
    supports = {name: Support.of_node(nodes[name], vars(Support.of_host(host.info))) for name, host in matched.items()}
    return Seen(matched, supports, nodes, plugins.find(kubectl), warnings)


def for_chart(seen: Seen, chart: Chart) -> Seen:
    """Add the other nodes that the chart serves, and the labels and taints that the hosts keep from earlier runs."""
    supports = dict(seen.supports)
    # HAMi serves only the nodes that have its label, unless its values say otherwise. Another plugin may have the rest.
    with_hami = {name for plugin in seen.found if plugin.is_hami for name in plugin.pods}
    for name, node in seen.nodes.items():
        has = objects.labels_of(node)
        is_served = has.get(labels.PRESENT) == "true" and (
            chart.node_labels.items() <= has.items() or name in with_hami
        )
        if is_served and name not in seen.matched and not labels.is_for_machines(node):
            supports[name] = Support.of_node(node, labels_and_taints.record(node)["support"])
    matched = {
        name: replace(
            host,
            labels=previous_run.named_labels(seen.nodes.get(name), seen.found) if host.labels is None else host.labels,
            taints=previous_run.taints(seen.nodes.get(name)) if host.taints is None else host.taints,
        )
        for name, host in seen.matched.items()
    }
    return replace(seen, matched=matched, supports=supports)
