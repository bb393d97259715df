"""A run that leaves a setting out keeps it. Whole runs of gpu_cluster, against stand-ins for kubectl and helm."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import objects
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client.kubectl import Kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import removal
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.charts import CHARTS
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.release import Release
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.dra import provision
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import resources
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, GpuError
from ansible_collections.gpunode.provision.plugins.modules import _gpu_cluster as gpu_cluster
from harness import ROOT

# What release 0.3.0 gave a cluster for some settings.
RELEASED = json.loads((ROOT / "tests/fixtures/cluster-0.3.0.json").read_text())
MIRRORS = {"nvcr.io": "mirror.example.com/nvcr", "docker.io": "mirror.example.com/docker"}
MARKS = {"labels": {"team": "ml"}, "taints": ["dedicated=ml:NoSchedule"]}


def merge_patch(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            merge_patch(target.setdefault(key, {}), value)
        elif value is None:
            target.pop(key, None)
        else:
            target[key] = value


class Cluster:
    """It has the node gpu1, and runs no pod."""

    context = kubeconfig = None

    def __init__(self):
        self.node = {"metadata": {"name": "gpu1", "resourceVersion": "1"}, "spec": {}, "status": {}}
        self.classes, self.releases = [], {}

    def install(self, chart, values, name=None, namespace=None, version=None):
        revision = {"status": "deployed", "chart": f"{chart.name}-{version or chart.version}"}
        self.releases[name or chart.name, namespace or chart.namespace] = (revision, values)

    @property
    def values(self):
        (values,) = (values for _revision, values in self.releases.values())
        return values

    def list(self, kind, namespace=None, labels="", fields=""):
        if kind == "secrets":
            return [key for key in self.releases if key == (labels.rpartition("=")[2], namespace)]
        if kind == "daemonsets":
            return [self._daemon_set(*key, revision["chart"]) for key, (revision, _values) in self.releases.items()]
        return {"nodes": [self.node], "runtimeclasses": self.classes}.get(kind, [])

    def _daemon_set(self, name, namespace, chart):
        metadata = {"name": "nvidia-device-plugin", "namespace": namespace, "uid": "1"}
        if chart.startswith("gpu-operator"):
            metadata["ownerReferences"] = [{"kind": "ClusterPolicy", "name": name}]
        else:
            metadata["annotations"] = {"meta.helm.sh/release-name": name}
            metadata["labels"] = {"app.kubernetes.io/component": f"{chart.partition('-')[0]}-device-plugin"}
        container = {"image": "plugin", "securityContext": {"privileged": True}}
        container["env"] = [{"name": "DEVICE_LIST_STRATEGY", "value": "cdi-cri"}]
        pod = {"containers": [container], "volumes": [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]}
        return {"metadata": metadata, "spec": {"template": {"spec": pod}}}

    def get(self, kind, name, _namespace=None):
        return {"metadata": {"name": name, "annotations": {"meta.helm.sh/release-name": name}}}

    def send(self, _verb, items, *words):
        self.classes += [] if words else items

    def require(self, *_right):
        pass

    def patch_node(self, _kubectl, _name, patch, *flags):
        merge_patch({} if flags else self.node, patch)

    def helm(self, release, verb, *words):
        key = (release.name, release.namespace)
        if verb == "upgrade":
            with open(words[-1].partition("=")[2]) as stream:
                self.install(release.chart, json.load(stream), *key, release.version)
            self.reference = release.reference
        elif key not in self.releases:
            raise Failed("release: not found")
        revision, values = self.releases.pop(key) if verb == "uninstall" else self.releases[key]
        return Result(0, json.dumps([revision] if verb == "history" else values), "")


@pytest.fixture
def cluster(monkeypatch):
    found = Cluster()
    monkeypatch.setattr(Kubectl, "of", lambda _params: found)
    monkeypatch.setattr(objects, "patch_node", found.patch_node)
    # pylint: disable-next=unnecessary-lambda  # A bound method would not be given the release.
    monkeypatch.setattr(Release, "_run", lambda *arguments: found.helm(*arguments))
    monkeypatch.setattr(Release, "_check_chart", lambda *_arguments: None)
    return found


@pytest.fixture
def run(cluster, info):
    def once(labels=None, taints=None, **params):
        defaults = {name: spec.get("default") for name, spec in gpu_cluster.ARGUMENTS.items()}
        node = {"host": "gpu1", "info": info(accepts_variable=False), "labels": labels, "taints": taints}
        return provision.run({**defaults, "nodes": [node], **params}, False)

    return once


@pytest.mark.parametrize("install", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {"plugin": "hami"},
        {"plugin": "operator", "release": "own", "namespace": "gpus"},
        {"sharing": "mps", "replicas": 5, "rename_shared": True},
        {"sharing": "time-slicing", "release": "own", "namespace": "gpus", "chart_version": "0.21.3"},
        {"discover_labels": False, "helm_values": {"a": {"b": None, "c": [1.5]}}, "image_mirrors": MIRRORS},
    ],
)
def test_a_run_without_settings_changes_nothing(cluster, run, settings, install):
    first = run(install=True, **MARKS, **settings)
    again = run(install=install)
    assert again["changes"] == []
    assert (again["helm_values"], again["files"]) == (first["helm_values"], first["files"])


@pytest.mark.parametrize("settings", [{"plugin": "hami"}, {"sharing": "mps", "replicas": 5, "rename_shared": True}])
def test_the_labels_alone_keep_what_waits_for_an_install_by_other_means(run, settings):
    first = run(**MARKS, **settings)
    again = run()
    assert (again["changes"], again["helm_values"]) == ([], first["helm_values"])


def test_empty_values_remove_what_was_kept(cluster, run):
    plain = run(install=True)["helm_values"], json.dumps(cluster.node["metadata"]["labels"], sort_keys=True)
    run(install=True, **MARKS, sharing="mps", helm_values={"a": 1}, image_mirrors=MIRRORS, chart_version="0.21.3")
    empty = {"labels": {}, "taints": [], "sharing": "none", "helm_values": {}, "image_mirrors": {}, "chart_version": ""}
    values = run(install=True, **empty)["helm_values"]
    assert (values, json.dumps(cluster.node["metadata"]["labels"], sort_keys=True)) == plain
    assert cluster.node["spec"]["taints"] == []
    assert [revision["chart"] for revision, _values in cluster.releases.values()] == ["nvidia-device-plugin-0.20.0"]
    assert run(install=True)["changes"] == []


def test_the_charts_mirror_is_kept_without_its_password(cluster, run):
    run(install=True, chart="https://me:secret@charts.example.com/nvidia")
    assert "secret" not in json.dumps(cluster.values)
    run(install=True, helm_values={"a": 1})
    assert "--repo=https://charts.example.com/nvidia" in cluster.reference


@pytest.mark.parametrize("plugin", ["nvidia", "hami", "operator"])
def test_a_cluster_of_the_last_release_keeps_what_it_was_given(cluster, run, render, info, plugin):
    old = RELEASED[plugin]
    merge_patch(cluster.node, old["node"])
    cluster.install(CHARTS[plugin], old["values"], version="9.0.0")
    labels = dict(cluster.node["metadata"]["labels"])
    result = run(install=True)
    expected = render(info(), **MARKS, **old["settings"], strategy=result["strategy"])
    assert result["helm_values"] == expected["helm_values"]
    assert (cluster.node["metadata"]["labels"], cluster.node["spec"]) == (labels, old["node"]["spec"])
    assert [revision["chart"][-5:] for revision, _values in cluster.releases.values()] == ["9.0.0"]
    assert not result["plugin_changed"]
    assert run(install=True)["changes"] == []
    run(install=True, sharing="none", image_mirrors={}, helm_values={})
    assert "example.com" not in json.dumps(cluster.values)


def test_only_a_change_to_the_way_of_a_gpu_has_to_be_proved(run):
    assert run(install=True)["plugin_changed"]
    assert not run(install=True, **MARKS)["plugin_changed"]
    assert run(install=True, strategy="cdi-annotations")["plugin_changed"]
    assert run(install=True, chart_version="0.21.3")["plugin_changed"]


def test_pods_under_mps_hold_back_only_a_change_that_restarts_its_daemon(cluster, run, monkeypatch):
    run(install=True, sharing="mps")
    del cluster.values["securityContext"], cluster.values["managedSettings"]
    monkeypatch.setattr(resources, "holders", lambda *_: [{"metadata": {"name": "job"}, "spec": {"nodeName": "gpu1"}}])
    assert run(install=True)["changed"]
    with pytest.raises(GpuError, match="restarts the MPS daemon"):
        run(install=True, **MARKS)


def test_a_record_of_a_later_release_is_refused(cluster, run):
    run(install=True)
    cluster.values["managedSettings"] = '{"format": 2}'
    with pytest.raises(GpuError, match=r"managedSettings .* not of format 1"):
        run(install=True)


def test_uninstall_finds_the_release_that_was_installed(cluster, run, monkeypatch):
    run(install=True, plugin="hami", release="own", namespace="gpus")
    monkeypatch.setattr(removal.owned, "plan_delete", lambda *_arguments: removal.Plan())
    run(state="absent")
    assert not cluster.releases
