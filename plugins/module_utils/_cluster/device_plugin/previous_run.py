"""Find what earlier runs chose for the device plugin, for the settings that a run leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._core.errors import GpuError
from ..client.kubectl import Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, dig, has_labels, labels_of, name_of, namespace_of
from ..nodes import labels
from ..nodes.labels_and_taints import nfd_labels, record_of, taint_text
from ..nodes.sharing import Sharing
from . import inferred_settings
from .charts import CHARTS, HAMI_NODES, Chart, Setup, Values
from .plugins import Plugin
from .release import Release

DEFAULTS = {"image_mirrors": {}, "sharing": "none", "replicas": 2, "rename_shared": False}


def find_release(kubectl: Kubectl, params: Mapping[str, Any], plugins: Sequence[Plugin]) -> Release | None:
    """Return our release among those of these plugins and the usual one, as far as the settings leave that open."""
    asked = (params["plugin"], params["release"], params["namespace"])
    changes = params["install"] or params["state"] == "absent"
    usual = [(key, params["release"], params["namespace"]) for key in CHARTS if changes]
    for key, name, namespace in dict.fromkeys([*_releases(kubectl, plugins), *usual]):
        release = Release.of(kubectl, CHARTS[key], {**params, "release": name, "namespace": namespace})
        if any(given and given != found for given, found in zip(asked, (key, release.name, release.namespace))):
            continue
        try:
            if release.may_exist() and release.is_ours and release.installed_version:
                return release
        except GpuError:
            # A run that installs nothing needs neither helm nor the right to read its releases.
            if changes:
                raise
    return None


def _releases(kubectl: Kubectl, plugins: Sequence[Plugin]) -> Iterator[tuple[str, str, str]]:
    for plugin in plugins:
        policy = plugin.cluster_policy
        item = kubectl.get("clusterpolicy.nvidia.com", policy) if policy else plugin.daemon_set
        if name := annotation_of(item, HELM_RELEASE):
            yield plugin.chart, name, namespace_of(plugin.daemon_set)


def of_release(release: Release | None) -> dict[str, Any]:
    """Return the settings that our release was installed with."""
    if release is None:
        return {}
    key = next(key for key, chart in CHARTS.items() if chart is release.chart)
    found = {"plugin": key, "release": release.name, "namespace": release.namespace}
    settings = release.settings or inferred_settings.settings(release.chart, release.values)
    return {**settings, **found, "chart_version": release.installed_version}


def complete(params: Mapping[str, Any], *sources: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings, with each one that is unset taken from the first of `sources` that has it."""
    result = dict(params)
    for source in sources:
        result.update({name: value for name, value in source.items() if name in params and result[name] is None})
    return result


def users_values(params: Mapping[str, Any], release: Release | None, chart: Chart, setup: Setup) -> Values:
    if params["helm_values"] is not None or release is None:
        return params["helm_values"] or {}
    return inferred_settings.users_values(chart, setup, release.values)


def plugin_of(nodes: Mapping[str, Object], running: Sequence[Plugin]) -> str:
    """Return the plugin that these nodes were labelled for."""
    for name, node in nodes.items():
        record, serving = record_of(node), {plugin.chart for plugin in running if name in plugin.pods}
        has_label = has_labels(node, HAMI_NODES) and HAMI_NODES.keys() <= set(record["labels"])
        if has_label and serving <= {"hami"} and not HAMI_NODES.keys() <= set(record.get("named", [])):
            return "hami"
        if serving and record["support"] and not _is_described(node):
            return min(serving)
    return "nvidia"


def discovers(node: Object | None) -> bool:
    """Return whether a node gets the labels that describe its GPUs, as it does unless a run was told otherwise."""
    record = record_of(node or {})
    # A node for virtual machines has lost those labels for that reason.
    declined = record["support"] and not _is_described(node or {}) and labels.WORKLOAD not in record["labels"]
    return bool(record.get("discover", not declined))


def _is_described(node: Object) -> bool:
    return labels.PRESENT in nfd_labels(node) or any(map(labels.DESCRIBING.fullmatch, record_of(node)["labels"]))


def named_labels(node: Object | None, running: Sequence[Plugin]) -> dict[str, str]:
    """Return the labels that an earlier run set because the user named them."""
    if node is None:
        return {}
    record, present = record_of(node), labels_of(node)
    derived = CHARTS[plugin_of({name_of(node): node}, running)].node_labels
    others = [key for key in record["labels"] if key not in derived and not labels.DESCRIBING.fullmatch(key)]
    return {key: present[key] for key in record.get("named", others) if key in present and key != labels.WORKLOAD}


def taints(node: Object | None) -> list[str]:
    """Return the taints of a node that an earlier run was given."""
    record = record_of(node or {})
    present = dig(node, "spec", "taints", default=[])
    return [taint_text(taint) for taint in present if taint["key"] in record["tolerate"]]


def sharing_on(name: str, node: Object | None, running: Sequence[Plugin], *, by_labels: bool) -> dict[str, Any]:
    """Return how a node's plugin shares GPUs, or else how our labels say that it is to. Empty if neither does."""
    found = next((Sharing.of_config(plugin.configs.get(name)) for plugin in running if name in plugin.pods), None)
    if found is None and by_labels and node:
        ours = record_of(node)["labels"]
        found = labels.sharing({key: value for key, value in labels_of(node).items() if key in ours})
    return found.settings if found else {}


def common_sharing(running: Sequence[Plugin], of_hosts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the sharing that every node with a plugin has, or that the hosts are labelled for, if they agree."""
    served = {name: sharing_on(name, None, running, by_labels=False) for plugin in running for name in plugin.pods}
    found = [*{**served, **{name: each for name, each in of_hosts.items() if each}}.values()]
    return found[0] if found and all(each == found[0] for each in found) else {}
