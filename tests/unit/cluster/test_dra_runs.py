"""Whole runs of gpu_cluster with DRA, against stand-ins for kubectl and helm that place the pods of DaemonSets."""

import copy
import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client import objects, placement
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.client.kubectl import ForbiddenError, Kubectl
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.release import Release
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.dra import provision
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.modules import _gpu_cluster as gpu_cluster

LABEL = "gpunode.provision/allocator"
KEEP_OFF = {"key": LABEL, "operator": "DoesNotExist"}
PLUGIN, DRIVER = "nvidia-device-plugin", "dra-driver-nvidia-gpu"
NFD = "feature.node.kubernetes.io/pci-10de.present"
DOMAINS = {"resources": {"computeDomains": {"enabled": True}}}


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def is_true(key):
    return {"key": key, "operator": "In", "values": ["true"]}


# Both of NVIDIA's charts have this, among other terms.
GPU_NODES = affinity([is_true(NFD)], [is_true("nvidia.com/gpu.present")])


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def plugin_pod(values):
    settings = {"DEVICE_LIST_STRATEGY": values.get("deviceListStrategy", "cdi-cri")}
    settings.update(MIG_STRATEGY=values.get("migStrategy"), CONFIG_FILE="config" in values and "/config/default")
    container = {
        "image": "nvcr.io/nvidia/k8s-device-plugin",
        "securityContext": {"privileged": True},
        "env": variables(**settings),
    }
    container["volumeMounts"] = [{"name": "config", "mountPath": "/config"}]
    volumes = [
        {"hostPath": {"path": "/var/lib/kubelet/device-plugins"}},
        {"name": "config", "configMap": {"name": "c"}},
    ]
    return {"containers": [container], "volumes": volumes, "affinity": values.get("affinity", GPU_NODES)}


def driver_pod(values):
    own = values.get("kubeletPlugin", {})
    settings = variables(
        NVIDIA_DRIVER_ROOT=values.get("nvidiaDriverRoot", "/"),
        KUBELET_PLUGINS_DIRECTORY_PATH=own.get("kubeletPluginsDirectoryPath", "/var/lib/kubelet/plugins"),
        FEATURE_GATES="".join(f"{key}={json.dumps(on)}," for key, on in values.get("featureGates", {}).items()),
    )
    container = {"image": "dra", "command": ["bash", "-c"], "args": ["gpu-kubelet-plugin -v 4"], "env": settings}
    return {
        "containers": [container],
        "nodeSelector": own.get("nodeSelector"),
        "affinity": own.get("affinity", GPU_NODES),
    }


def merge_patch(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            merge_patch(target.setdefault(key, {}), value)
        elif value is None:
            target.pop(key, None)
        else:
            target[key] = value


class Cluster:
    """It has the nodes a and b. A change after which a node has both allocators fails the test."""

    context = kubeconfig = None

    def __init__(self):
        status = {"nodeInfo": {"kubeletVersion": "v1.34.3"}}
        self.nodes = {
            name: {"metadata": {"name": name, "resourceVersion": "1", "labels": {}}, "status": copy.deepcopy(status)}
            for name in "ab"
        }
        self.version, self.releases, self.created, self.deleted = "v1.34.3", {}, [], []
        self.slices, self.jobs, self.idle, self.forbidden = set(), [], set(), set()
        self.claims = []
        self.settle()

    def install(self, name, chart, values, version="0.1.0", source=None):
        self.releases[name] = {"chart": chart, "values": values, "version": version, "source": source}
        self.settle()

    def labels(self, name):
        return self.nodes[name]["metadata"]["labels"]

    def switch(self, name, value):
        self.patch_node(self, name, {"metadata": {"labels": {LABEL: value}}})

    def spec(self, release):
        found = self.releases[release]
        return (driver_pod if found["chart"] == DRIVER else plugin_pod)(found["values"])

    def served(self, release):
        return [name for name in self.nodes if placement.admits(self.spec(release), name, self.labels(name))]

    def served_by(self, chart):
        return {name for key, found in self.releases.items() if found["chart"] == chart for name in self.served(key)}

    def settle(self):
        assert not self.served_by(PLUGIN) & self.served_by(DRIVER)
        self.slices |= self.served_by(DRIVER)
        for name, node in self.nodes.items():
            offered = name in self.served_by(PLUGIN) - self.idle
            node["status"]["allocatable"] = {"nvidia.com/gpu": "1" if offered else "0"}

    def list(self, kind, namespace=None, labels="", fields=""):
        if kind in self.forbidden:
            raise ForbiddenError(kind)
        if kind == "secrets":
            return [name for name in self.releases if name == namespace == labels.rpartition("=")[2]]
        if kind == "pods" and namespace:
            return [self._pod(namespace, name) for name in self.served(namespace)]
        found = {
            "nodes": list(self.nodes.values()),
            "pods": self.jobs,
            "resourceclaims.resource.k8s.io": self.claims,
            "daemonsets": list(map(self._daemon_set, self.releases)),
            "runtimeclasses": [each for each in self.created if each["kind"] == "RuntimeClass"],
            "resourceslices.resource.k8s.io": [
                {"spec": {"nodeName": name, "pool": {"name": name, "generation": 1}, "devices": [{"name": "gpu-0"}]}}
                for name in self.slices
            ],
        }
        return copy.deepcopy(found.get(kind, []))

    def _pod(self, release, node):
        metadata = {"name": f"{release}-{node}", "namespace": release, "creationTimestamp": "1"}
        return {"metadata": {**metadata, "ownerReferences": [{"uid": release}]}, "spec": {"nodeName": node}}

    def _daemon_set(self, name):
        metadata = {"name": name, "namespace": name, "uid": name, "annotations": {"meta.helm.sh/release-name": name}}
        metadata["labels"] = {"app.kubernetes.io/component": f"{name}-device-plugin"}
        return {"metadata": metadata, "spec": {"template": {"spec": self.spec(name)}}}

    def get(self, kind, name, namespace=None):
        if kind == "configmap":
            return {"data": self.releases[namespace]["values"]["config"]["map"]}
        return next(
            (each for each in self.created if (each["kind"].lower(), each["metadata"]["name"]) == (kind, name)), None
        )

    def send(self, _verb, items, *words):
        self.created += [] if words else items

    def require(self, *_right):
        pass

    def run(self, verb, kind, *words):
        if verb == "delete" and "--dry-run=server" not in words:
            self.deleted.append((kind, words[0]))
            self.slices -= {name for name in self.nodes if f"spec.nodeName={name}," in words[0]} - self.served_by(
                DRIVER
            )
            self.created = [
                each for each in self.created if (each["kind"], each["metadata"]["name"]) != (kind, words[0])
            ]
        return Result(0, json.dumps({"gitVersion": self.version}), "")

    def patch_node(self, _kubectl, name, patch, *flags):
        merge_patch({} if flags else self.nodes[name], patch)
        self.settle()

    def helm(self, release, verb, *words):
        if verb == "upgrade":
            with open(words[-1].partition("=")[2]) as stream:
                self.install(release.name, release.chart.name, json.load(stream), release.version, release.source)
        elif release.name not in self.releases:
            raise Failed("release: not found")
        found = self.releases.pop(release.name) if verb == "uninstall" else self.releases[release.name]
        revision = {"status": "deployed", "chart": f"{found['chart']}-{found['version']}"}
        return Result(0, json.dumps([revision] if verb == "history" else found["values"]), "")

    def state(self):
        return copy.deepcopy((self.nodes, self.releases, self.created, self.deleted))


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
    def once(names="ab", check=False, host=None, entry=None, **params):
        defaults = {name: spec.get("default") for name, spec in gpu_cluster.ARGUMENTS.items()}
        infos = {name: info(name, **{"accepts_variable": False, **(host or {})}) for name in names}
        nodes = [{"host": name, "info": each, **(entry or {})} for name, each in infos.items()]
        return provision.run({**defaults, "install": True, "nodes": nodes, **params}, check)

    return once


@pytest.fixture
def refused(cluster, run):
    """Requires that a check and a real run are both refused with these words, and change nothing."""

    def both(words, *names, **params):
        before = cluster.state()
        for check in (True, False):
            with pytest.raises(Refused, match=words):
                run(*names, check=check, **params)
        assert cluster.state() == before

    return both


def move(cluster, run, names, target, **params):
    run(names, plugin=target, moving=True, **params)
    for name in names:
        cluster.switch(name, "none")
        cluster.slices.discard(name)
        cluster.switch(name, "dra" if target == "dra" else None)


def test_fresh_nodes_get_the_driver_and_keep_it(cluster, run):
    before = cluster.state()
    assert run(plugin="dra", check=True)["changed"]
    assert cluster.state() == before
    settings = {"helm_values": {"logVerbosity": "2"}, "image_mirrors": {"registry.k8s.io": "mirror.example.com"}}
    first = run(plugin="dra", chart="/charts/dra", entry={"taints": ["team=ml:NoSchedule"]}, **settings)
    assert (cluster.served_by(DRIVER), list(cluster.releases)) == ({"a", "b"}, [DRIVER])
    assert (first["dra_nodes"], first["strategy"], first["plugin_changed"]) == (["a", "b"], None, True)
    for params in ({"plugin": "dra"}, {}, {"install": False}, {"names": "a"}):
        again = run(**params)
        assert (again["changes"], again["warnings"], again["helm_values"]) == ([], [], first["helm_values"])


def test_a_new_node_follows_a_cluster_that_is_all_on_dra(cluster, run):
    run("a", plugin="dra")
    run()
    assert (cluster.served_by(DRIVER), list(cluster.releases)) == ({"a", "b"}, [DRIVER])


def test_a_cluster_without_dra_sees_nothing_of_it(cluster, run):
    cluster.version, cluster.forbidden = "v1.29.0", {"resourceslices.resource.k8s.io"}
    run()
    assert LABEL not in json.dumps(cluster.state())


def test_a_node_that_is_about_to_be_strict_waits_for_no_plugin(run):
    result = run(plugin="dra", host={"accepts_variable": True}, entry={"planned": {"strict": True}})
    assert result["warnings"] == []
    assert run()["changes"] == []


def test_a_node_that_stays_lax_is_warned_of(run):
    result = run(plugin="dra", host={"accepts_variable": True}, strict_allocation=False)
    assert "can set NVIDIA_VISIBLE_DEVICES" in result["warnings"][0]


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize(
    ("words", "params"),
    [
        ("driver 560.35.03 is too old", {"host": {"driver_version": "560.35.03"}}),
        (
            "driver 550.1 is too old",
            {"host": {"driver_version": None}, "entry": {"planned": {"driver_version": "550.1"}}},
        ),
        ("for 570.158.01 or later", {"host": {"driver_version": "570.86.15"}, "helm_values": DOMAINS}),
        ("containerd 1.6.28 is too old", {"host": {"version": "1.6.28"}}),
        ("crio 1.29.1 is too old", {"host": {"version": "1.29.1", "runtime": {"name": "crio"}}}),
        ("on a, b: its nvidia-smi is a link", {"host": {"dra_link": {"problem": "its nvidia-smi is a link"}}}),
        ("uses Docker", {"host": {"runtime": {"name": "docker"}}}),
        ("own IMEX daemon", {"host": {"imex": True}, "helm_values": DOMAINS}),
        ("own IMEX daemon", {"entry": {"planned": {"imex": True}}, "helm_values": DOMAINS}),
        ("cannot honour nvidia_kubernetes_sharing=mps", {"sharing": "mps"}),
        ("cannot honour nvidia_kubernetes_mig_strategy=single", {"mig_strategy": "single"}),
        ("Remove it from nvidia_kubernetes_labels", {"entry": {"labels": {LABEL: "dra"}}}),
    ],
)
def test_what_cannot_work_is_refused(refused, words, params, moving):
    refused(words, plugin="dra", moving=moving, **params)


def test_an_old_server_or_kubelet_is_refused(cluster, refused):
    cluster.version = "v1.34.1-gke.3"
    refused("runs Kubernetes 1.34.1", plugin="dra")
    cluster.version = "v1.35.0"
    cluster.nodes["b"]["status"]["nodeInfo"]["kubeletVersion"] = "v1.33.9+k3s1"
    refused("on b: kubelet 1.33.9 is too old", plugin="dra")


def test_cdi_that_is_off_is_refused_unless_site_may_yet_turn_it_on(run, refused):
    params = {"plugin": "dra", "host": {"runtime": {"native_cdi": False}}}
    assert "CDI is off" in run(check=True, **params)["unready"][0]
    with pytest.raises(Refused, match="CDI is off"):
        run(**params)
    refused("CDI is off", moving=True, **params)


def test_the_hosts_imex_is_fine_without_compute_domains_and_needed_where_they_rely_on_it(run):
    managed = {"resources": {"computeDomains": {"enabled": True, "imex": {"mode": "hostManaged"}}}}
    assert run(plugin="dra", host={"imex": True})["changed"]
    assert run(host={"imex": True}, helm_values=managed)["changed"]
    with pytest.raises(Refused, match="does not run nvidia-imex"):
        run()


def test_site_moves_no_working_node(cluster, run, refused):
    run()
    refused("a, b the GPUs are handed out by a device plugin.*upgrade with nvidia_kubernetes_plugin=dra", plugin="dra")
    move(cluster, run, "a", "dra")
    for plugin in ("nvidia", "hami", "operator"):
        refused("On a the GPUs are handed out by a DRA driver.*upgrade", plugin=plugin)
    cluster.switch("a", "none")
    refused("middle of a move")


def test_a_node_whose_pods_outlive_its_plugin_is_not_moved(cluster, run, refused):
    run()
    del cluster.releases[PLUGIN]
    cluster.settle()
    spec = {"nodeName": "a", "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}
    cluster.jobs = [{"metadata": {"name": "job", "namespace": "ml"}, "spec": spec}]
    refused("On a the GPUs", plugin="dra")


def test_a_fresh_node_under_our_idle_plugin_goes_straight_to_dra(cluster, run, refused):
    run("a")
    cluster.idle.add("b")
    cluster.patch_node(cluster, "b", {"metadata": {"labels": {NFD: "true"}}})
    refused("would not keep off b.*nvidia_kubernetes_install=true", "b", plugin="dra", install=False)
    run("b", plugin="dra")
    assert (cluster.served_by(PLUGIN), cluster.served_by(DRIVER)) == ({"a"}, {"b"})
    assert run()["changes"] == []


@pytest.mark.parametrize("moving", [False, True])
def test_somebody_elses_plugin_has_to_keep_off(cluster, run, refused, moving):
    cluster.idle = {"a", "b"}
    for name in "ab":
        cluster.labels(name)[NFD] = "true"
    cluster.install("theirs", PLUGIN, {})
    refused(
        f'theirs/theirs would not keep off a, b.*"{LABEL}", "operator": "DoesNotExist"', plugin="dra", moving=moving
    )
    cluster.install("theirs", PLUGIN, {"affinity": affinity([is_true("nvidia.com/gpu.present"), KEEP_OFF])})
    assert run(plugin="dra", moving=moving)["changed"]


def test_unset_keeps_a_node_under_somebody_elses_driver(cluster, run, refused):
    cluster.labels("a").update({"dra": "yes", NFD: "true"})
    cluster.install("theirs", DRIVER, {"kubeletPlugin": {"nodeSelector": {"dra": "yes"}}})
    refused("would run on a.*Run site on them first", "b", plugin="nvidia")
    refused("already has the DRA driver theirs/theirs", "a", plugin="dra")
    run("b", plugin="nvidia", install=False)
    run()
    assert (cluster.served_by(PLUGIN), cluster.served_by(DRIVER)) == ({"b"}, {"a"})
    assert (sorted(cluster.releases), run()["changes"]) == ([PLUGIN, "theirs"], [])
    refused(f'theirs/theirs would not keep off a.*{{"{LABEL}": "dra"}}', "a", plugin="nvidia", moving=True)


def test_no_plugin_comes_where_our_labels_would_call_somebody_elses_driver(cluster, run, refused):
    cluster.install("theirs", DRIVER, {})
    refused("handed out by a DRA driver.*labels its nodes", plugin="nvidia")
    run()
    refused("handed out by a DRA driver.*Run the playbook upgrade", plugin="nvidia")
    assert (cluster.served_by(DRIVER), list(cluster.releases)) == ({"a", "b"}, ["theirs"])


def test_slices_alone_show_a_driver(cluster, run, refused):
    cluster.slices = {"a", "b"}
    run()
    assert (cluster.releases, run()["changes"]) == ({}, [])
    refused("a DRA driver that publishes the GPUs of a, b", plugin="dra")
    refused("handed out by a DRA driver", plugin="nvidia")


def test_taking_over_a_driver_drops_no_node(cluster, run, refused):
    for name in "ab":
        cluster.labels(name)[NFD] = "true"
    cluster.install(DRIVER, DRIVER, {})
    refused("is somebody else's", plugin="dra")
    refused("would leave b", "a", plugin="dra", take_over=True)
    run(plugin="dra", take_over=True)
    assert cluster.served_by(DRIVER) == {"a", "b"}


def test_a_label_set_by_hand_beside_a_working_plugin_is_refused(cluster, run, refused):
    run()
    cluster.switch("a", "dra")
    refused("offers the GPUs of a, which is labelled for DRA")


@pytest.mark.parametrize("own", [{}, {"affinity": affinity([is_true("nvidia.com/gpu.present")], [is_true("mine")])}])
def test_preparing_a_move_changes_only_the_plugins_affinity_and_no_node(cluster, run, own):
    run(chart="/charts/plugin", chart_version="0.19.1", helm_values={"a": 1, **own})
    nodes, releases, *_others = cluster.state()
    run(plugin="dra", moving=True, chart="/charts/dra", helm_values={"b": 2})
    now = copy.deepcopy(cluster.releases[PLUGIN])
    terms = now["values"].pop("affinity")["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    releases[PLUGIN]["values"].pop("affinity", None)
    assert (now, cluster.nodes) == (releases[PLUGIN], nodes)
    assert [term["matchExpressions"][1:] for term in terms["nodeSelectorTerms"]] == [[KEEP_OFF]] * (2 if own else 3)
    assert run(plugin="dra", moving=True)["changes"] == run()["changes"] == []


def test_site_has_nothing_to_do_at_any_stage_of_a_move_and_back(cluster, run, gpu):
    host = {"gpus": [gpu("A100", ["1g.5gb"])]}
    run(strategy="cdi-annotations", mig_strategy="single", chart_version="0.19.1", helm_values={"a": 1}, host=host)
    move(cluster, run, "a", "dra", host=host)
    assert run(host=host)["changes"] == ["label the node a"]
    assert (run(host=host)["changes"], run(host=host)["dra_nodes"]) == ([], ["a"])
    move(cluster, run, "b", "dra", host=host)
    assert run(plugin="dra", host=host)["changes"] == ["label the node b"]
    assert run(host=host)["changes"] == []
    releases = copy.deepcopy(cluster.releases)
    move(cluster, run, "ab", "nvidia", host=host)
    assert (cluster.releases, cluster.served_by(PLUGIN)) == (releases, {"a", "b"})
    assert run(plugin="nvidia", host=host)["changes"] == run(host=host)["changes"] == []


def test_the_way_back_installs_a_plugin_that_waits_for_the_label(cluster, run, refused):
    run(plugin="dra")
    refused("No device plugin would run on a, b", plugin="nvidia", moving=True, install=False)
    refused("dra or nvidia", plugin="hami", moving=True)
    run(plugin="nvidia", moving=True)
    assert (cluster.served_by(PLUGIN), cluster.served_by(DRIVER)) == (set(), {"a", "b"})
    cluster.switch("a", None)
    assert cluster.served_by(PLUGIN) == {"a"}


def test_a_move_needs_a_driver_that_will_come(cluster, run, refused):
    run()
    refused("No DRA driver would run on a, b", plugin="dra", moving=True, install=False)
    elsewhere = {"kubeletPlugin": {"nodeSelector": {"pool": "x"}}}
    refused("No DRA driver would run on a, b", plugin="dra", moving=True, helm_values=elsewhere)
    cluster.install("theirs", DRIVER, {"kubeletPlugin": {"nodeSelector": {LABEL: "dra"}}})
    move(cluster, run, "a", "dra", install=False)
    assert (cluster.served_by(PLUGIN), cluster.served_by(DRIVER)) == ({"b"}, {"a"})


def test_a_move_ends_sharing_only_when_told_to(cluster, run, refused):
    run(sharing="time-slicing", replicas=4)
    refused("shares the GPUs of a, b.*nvidia_kubernetes_sharing=none", plugin="dra", moving=True)
    move(cluster, run, "ab", "dra", sharing="none")
    run()
    move(cluster, run, "ab", "nvidia")
    assert "replicas: 4" in cluster.releases[PLUGIN]["values"]["config"]["map"]["default"]


def test_hami_is_not_moved(cluster, refused):
    cluster.labels("a")[NFD] = "true"
    cluster.install("hami", PLUGIN, {})
    refused("HAMi .* shares the GPUs of a", plugin="dra", moving=True)


def test_the_operator_is_not_installed_over_a_dra_node(run, refused):
    run("a", plugin="dra")
    refused("would run on a.*gpu.deploy.device-plugin=false", "b", plugin="operator")


def test_nodes_outside_the_run_keep_their_paths(run, refused):
    run("a", plugin="dra", host={"kubelet_root": "/data/kubelet"})
    refused("/var/lib/kubelet on b and /data/kubelet on a", "b", host={"kubelet_root": "/var/lib/kubelet"})


@pytest.mark.parametrize("release", [DRIVER, "theirs"])
def test_a_new_mig_layout_restarts_the_driver_once(cluster, run, gpu, release):
    if release == "theirs":
        cluster.install("theirs", DRIVER, {})
    run(plugin="dra", install=release == DRIVER)
    for _again in range(2):
        run("a", host={"gpus": [gpu("A100", ["1g.5gb"])]})
    assert cluster.deleted == [("pod", f"{release}-a")]


def test_slices_tell_of_a_new_layout_on_a_node_without_a_record(cluster, run, gpu):
    cluster.labels("a")[NFD] = "true"
    cluster.install("theirs", DRIVER, {})
    run("a", host={"gpus": [gpu("A100", ["1g.5gb"])]})
    assert cluster.deleted == [("pod", "theirs-a")]


def test_dynamic_mig_destroys_no_instance_of_ours_and_is_not_restarted_for_its_own(cluster, run, refused, gpu):
    dynamic, host = {"featureGates": {"DynamicMIG": True}}, {"gpus": [gpu("A100", ["1g.5gb"])]}
    refused("would destroy the MIG instances of a, b", plugin="dra", helm_values=dynamic, host=host)
    run(plugin="dra", helm_values=dynamic)
    run(host=host)
    assert cluster.deleted == []


@pytest.mark.parametrize("plugin", [None, "dra", "nvidia"])
def test_uninstall_takes_both_releases_with_the_last_node(cluster, run, plugin):
    for name in "ab":
        cluster.labels(name)[NFD] = "true"
    run()
    move(cluster, run, "ab", "dra")
    removal = {"state": "absent", "install": False, "plugin": plugin}
    run("a", **removal)
    assert (cluster.labels("a"), cluster.slices, len(cluster.releases)) == ({NFD: "true"}, {"b"}, 2)
    run(**removal)
    assert (cluster.labels("b"), cluster.slices, cluster.releases, cluster.created) == ({NFD: "true"}, set(), {}, [])
    assert run(**removal)["changes"] == []


def test_uninstall_leaves_somebody_elses_driver_and_keeps_our_plugin_off_it(cluster, run):
    cluster.labels("a").update({"dra": "yes", NFD: "true"})
    cluster.install("theirs", DRIVER, {"kubeletPlugin": {"nodeSelector": {"dra": "yes"}}})
    run("b", plugin="nvidia", install=False)
    run()
    assert "a keeps" in run("a", state="absent", install=False)["warnings"][0]
    assert run("a", state="absent", install=False)["changes"] == []
    assert run("a")["dra_nodes"] == ["a"]
    run(state="absent", install=False)
    assert (LABEL in cluster.labels("a"), cluster.slices, list(cluster.releases)) == (False, {"a"}, ["theirs"])


def test_uninstall_needs_consent_to_strand_a_pod_with_any_claim(cluster, run, refused):
    run(plugin="dra")
    result = {"driver": "gpu.nvidia.com", "pool": "a", "device": "gpu-0", "adminAccess": True}
    metadata = {"name": "watch", "namespace": "ml"}
    cluster.claims = [{"metadata": metadata, "status": {"allocation": {"devices": {"results": [result]}}}}]
    spec = {"nodeName": "a", "containers": [{}], "resourceClaims": [{"resourceClaimName": "watch"}]}
    cluster.jobs = [{"metadata": metadata, "spec": spec}]
    refused("stays Terminating, and these have one: ml/watch", "a", state="absent")
    assert run("b", state="absent")["warnings"] == []
    assert "--force" in run("a", state="absent", allow_disruption=True)["warnings"][0]


def test_the_plugins_settings_never_reach_the_driver(cluster, run):
    inventory = {"chart": "/charts/plugin", "helm_values": {"a": 1}, "sharing": "time-slicing"}
    run(**inventory)
    move(cluster, run, "a", "dra", helm_values={"b": 2}, sharing="none")
    releases = copy.deepcopy(cluster.releases)
    assert run(**inventory)["warnings"][0].endswith("no effect on a, under DRA: nvidia_kubernetes_sharing.")
    move(cluster, run, "b", "dra", sharing="none")
    assert "nvidia_kubernetes_chart, nvidia_kubernetes_values, " in run(**inventory)["warnings"][0]
    assert cluster.releases == releases


@pytest.mark.parametrize(("has", "target"), [("nvidia", "dra"), ("dra", "nvidia")])
@pytest.mark.parametrize("moving", [False, True])
def test_one_allocators_chart_never_replaces_the_others_release(run, refused, has, target, moving):
    place = {"release": "gpus", "namespace": "gpus"}
    run("a", plugin=has, **place)
    refused("release gpus in gpus is of the chart", "a" if moving else "b", plugin=target, moving=moving, **place)
