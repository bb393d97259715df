"""Find what earlier runs chose for the device plugin, for the settings that a run leaves out.

They are inferred from the values of a release that has no record, such as one installed from our values file.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core.errors import GpuError
from ..client.kubectl import Kubectl, Object
from ..client.objects import HELM_RELEASE, annotation_of, dig, has_labels, labels_of, name_of, namespace_of
from ..nodes import labels
from ..nodes.labels_and_taints import nfd_labels, record_of, taint_text
from ..nodes.sharing import Sharing
from . import plugins
from .charts import CHARTS, HAMI_NODES, MARK, Chart, Setup, Values
from .plugins import Plugin
from .release import Release

DEFAULTS = {"image_mirrors": {}, "sharing": "none", "replicas": 2, "rename_shared": False}
KeyPath = tuple[str, ...]

# For NVIDIA's chart and the Operator's: the value that has our config file, and the key of its files.
CONFIGS = ((("config",), "map"), (("devicePlugin", "config"), "data"))
# The copies of HAMi's certificate job in personal accounts, which our values replace.
REPLACED_IMAGES = ("jettech/kube-webhook-certgen", "liangjw/kube-webhook-certgen")


def find_release(kubectl: Kubectl, params: Mapping[str, Any], plugins: Sequence[Plugin]) -> Release | None:
    """Return our release among those of these plugins and the usual one, as far as the settings leave that open."""
    usual = [(key, params["release"], params["namespace"]) for key in CHARTS if _changes_releases(params)]
    places = dict.fromkeys([*_releases(kubectl, plugins), *usual])
    open_ones = (each for each in places if params["plugin"] in (None, "", each[0]))
    return first_of_ours(kubectl, params, [(CHARTS[key], name, namespace) for key, name, namespace in open_ones])


def _changes_releases(params: Mapping[str, Any]) -> bool:
    return bool(params["install"] or params["state"] == "absent")


def first_of_ours(
    kubectl: Kubectl, params: Mapping[str, Any], places: Sequence[tuple[Chart, str | None, str | None]]
) -> Release | None:
    """Return the first of these releases, each a chart, a name and a namespace, that is ours and fits the settings."""
    asked = (params["release"], params["namespace"])
    for chart, name, namespace in places:
        release = Release.of(kubectl, chart, {**params, "release": name, "namespace": namespace})
        if any(given and given != found for given, found in zip(asked, (release.name, release.namespace))):
            continue
        try:
            if release.may_exist() and release.is_ours and release.installed_version:
                return release
        except GpuError:
            # A run that installs nothing needs neither helm nor the right to read its releases.
            if _changes_releases(params):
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
    key = next((key for key, chart in CHARTS.items() if chart is release.chart), None)
    found = {"plugin": key, "release": release.name, "namespace": release.namespace}
    settings = release.settings or inferred_settings(release.chart, release.values)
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
    return inferred_values(chart, setup, release.values)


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


def inferred_settings(chart: Chart, values: Values) -> dict[str, Any]:
    sharing = next((found for _path, found in _our_configs(values)), None)
    return {**(sharing.settings if sharing else {}), "image_mirrors": _mirrors(chart, values)}


def inferred_values(chart: Chart, setup: Setup, values: Values) -> Values:
    """Return the values that do not follow from the set-up."""
    fixed, free = chart.make(replace(setup, mirrors=_mirrors(chart, values)))
    ours = [(MARK,), *(path for path, _sharing in _our_configs(values))]
    ours += [path for path, image in _images(values) if image.endswith(REPLACED_IMAGES)]
    result: Values = {}
    for path, value in _leaves(values):
        if any(path[: len(each)] == each for each in ours) or _is_ours(path, value, dig(free, *path)):
            continue
        own = dig(fixed, *path)
        if own is None:
            _put(result, path, value)
        elif isinstance(own, list) and isinstance(value, list):
            # These are variables, to which the user may have added.
            names = {each["name"] for each in own} | {"CDI_FEATURE_FLAGS"}
            if added := [each for each in value if each["name"] not in names]:
                _put(result, path, added)
    return result


def _put(values: Values, path: KeyPath, value: Any) -> None:
    for key in path[:-1]:
        values = values.setdefault(key, {})
    values[path[-1]] = value


def _is_ours(path: KeyPath, value: Any, own: Any) -> bool:
    """Return whether we gave a value that the user may replace. `own` is what we give now."""
    if own is not None and path[-1] == "tolerations":
        return bool(value) and all(each in own for each in value)
    return own is not None and value == own


def _leaves(values: Values, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _our_configs(values: Values) -> Iterator[tuple[KeyPath, Sharing]]:
    for path, key in CONFIGS:
        texts = dig(values, *path, key, default={})
        config = plugins.parse_config(texts["default"]) if list(texts) == ["default"] else None
        if config and (sharing := Sharing.of_config(config)) and sharing.wrote(config):
            yield path, sharing


def _images(values: Values) -> Iterator[tuple[KeyPath, str]]:
    for path, value in _leaves(values):
        if path[-1] == "repository" and isinstance(value, str):
            yield path[:-1], "/".join(filter(None, [dig(values, *path[:-1], "registry"), value]))


def _mirrors(chart: Chart, values: Values) -> dict[str, str]:
    """Return the mirrors that explain why the release's images are not where ours are."""
    installed = dict(_images(values))
    found: dict[str, set[str]] = {}
    for path, image in _images(chart.make(Setup("envvar"))[1]):
        registry, _slash, name = image.partition("/")
        if installed.get(path, image) != image and installed[path].endswith(f"/{name}"):
            found.setdefault(registry, set()).add(installed[path].removesuffix(f"/{name}"))
        elif path in installed and not installed[path].endswith(REPLACED_IMAGES):
            found.setdefault(registry, set()).add(registry)
    return {registry: min(places) for registry, places in found.items() if len(places) == 1 and registry not in places}
