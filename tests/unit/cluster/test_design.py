"""From choices and nodes to a strategy, labels and values."""

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin import support
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.device_plugin.support import Support
from ansible_collections.gpunode.provision.plugins.module_utils._core import images
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError


def labels_of(result):
    return yaml.safe_load(result["files"]["manifests/node-gpu1.yaml"])["metadata"]["labels"]


@pytest.mark.parametrize(
    ("versions", "strategy", "runtime_class"),
    [
        (["2.1.4", "1.7.2"], "cdi-cri", None),
        (["2.1.4", "1.7.0"], "cdi-annotations", None),
        (["2.1.4", "1.6.20"], "envvar", "nvidia-cdi"),
    ],
)
def test_auto_is_the_best_that_all_nodes_support(render, info, versions, strategy, runtime_class):
    result = render(*(info(f"gpu{at}", version) for at, version in enumerate(versions)), strict_allocation=False)
    assert (result["strategy"], result["runtime_class"]) == (strategy, runtime_class)


def test_an_old_kubelet_rules_out_the_cri_field():
    told = {"containerRuntimeVersion": "cri-o://1.28.4", "kubeletVersion": "v1.28.9+k3s1"}
    nodes = {"a": Support.of_node({"status": {"nodeInfo": told}}, None)}
    assert support.choose(nodes, support.BEST_FIRST) == "cdi-annotations"
    with pytest.raises(GpuError, match=r"on a: kubelet 1\.28\.9 passes on no CDI devices"):
        support.choose(nodes, ["cdi-cri"])


def test_annotations_work_on_containerd_1_6_only_through_the_handler(render, info):
    with pytest.raises(GpuError, match="is not passed the annotations"):
        render(info(version="1.6.20"), strategy="cdi-annotations")
    ready = info(version="1.6.20", runtime={"container_annotations": ["cdi.k8s.io/*"]})
    assert render(ready, strategy="cdi-annotations")["runtime_class"] == "nvidia-cdi"


@pytest.mark.parametrize(
    ("node", "strategy", "cause"),
    [
        ({"runtime": {"handlers": {"runc": ""}}}, "envvar", "no handler nvidia-cdi"),
        ({"runtime": {"handlers": {"nvidia-cdi": "/usr/local/nvidia/toolkit/x.cdi"}}}, "envvar", "management.nvidia"),
        ({"runtime": {"native_cdi": False}}, "cdi-cri", "CDI is off"),
        ({"runtime": {"spec_dirs": ["/etc/cdi"]}}, "cdi-annotations", "does not read /var/run/cdi"),
        ({"missing_names": ["GPU-1"]}, "envvar", "a GPU's UUID"),
        (
            {"runtime": {"native_cdi": False, "container_annotations": ["cdi.k8s.io/*"], "pod_annotations": ["*"]}},
            "cdi-annotations",
            "pod_annotations that reach CDI",
        ),
        ({}, "volume-mounts", "ignores requests by mounts"),
        ({"error": "The NVIDIA kernel module is not loaded."}, "auto", "gpu1: The NVIDIA kernel module"),
    ],
)
def test_a_node_that_is_not_set_up_fails_a_run_and_is_named_in_a_check(render, info, node, strategy, cause):
    with pytest.raises(GpuError, match=cause):
        render(info(**node), strategy=strategy, strict_allocation=False)
    assert cause in " ".join(render(info(**node), strategy=strategy, strict_allocation=False, check=True)["unready"])


def test_envvar_is_refused_on_a_node_that_is_still_strict(render, info):
    with pytest.raises(GpuError, match="ignores the variable"):
        render(info(accepts_variable=False), strategy="envvar", strict_allocation=False)


@pytest.mark.parametrize(
    ("profiles", "params", "cause"),
    [
        (None, {"sharing": "time-slicing", "replicas": 1}, "2 to 1000 replicas"),
        (None, {"sharing": "mps", "mig_strategy": "mixed"}, "does not start with MPS"),
        (None, {"plugin": "hami", "sharing": "mps"}, "HAMi shares GPUs in its own way"),
        (None, {"plugin": "hami", "mig_strategy": "single"}, "HAMi has no MIG strategy"),
        (None, {"install": True}, "only writes manifests"),
        (None, {"namespace": "GPU stuff"}, "cannot be a namespace"),
        (None, {"labels": {"a b": "c"}}, "not a valid label"),
        (None, {"taints": ["gpu=yes"]}, "not a taint"),
        (None, {"helm_values": {"deviceListStrategy": "envvar"}}, "deviceListStrategy of nvidia-device-plugin follows"),
        (None, {"helm_values": {"cdi": None}}, "The value cdi"),
        (None, {"plugin": "operator", "helm_values": {"toolkit": {"enabled": True}}}, "toolkit.enabled"),
        (
            None,
            {
                "plugin": "operator",
                "helm_values": {"devicePlugin": {"env": [{"name": "DEVICE_ID_STRATEGY", "value": "index"}]}},
            },
            "DEVICE_ID_STRATEGY",
        ),
        (["1g.5gb"], {"mig_strategy": "none"}, "would offer them whole"),
        (["1g.5gb", "2g.10gb"], {"mig_strategy": "single"}, "one profile"),
        (["1g.5gb"], {"mig_strategy": "single", "sharing": "mps"}, "MPS does not work"),
    ],
)
def test_what_cannot_work_is_refused_even_in_a_check(render, info, gpu, profiles, params, cause):
    with pytest.raises(GpuError, match=cause):
        render(info(gpus=[gpu(profiles=profiles)]), check=True, **params)


def test_values_that_nest_without_end_are_refused(render):
    values = {}
    for _level in range(2000):
        values = {"a": values}
    with pytest.raises(GpuError, match="limit of 32 levels"):
        render(helm_values=values)


def test_a_cdi_strategy_needs_one_driver_root(render, info):
    nodes = info("a"), info("b", driver_root="/run/nvidia/driver")
    with pytest.raises(GpuError, match="/ on a and /run/nvidia/driver on b"):
        render(*nodes, strategy="cdi-cri")
    assert render(*nodes, strategy="envvar", strict_allocation=False)["helm_values"]["nvidiaDriverRoot"] == "/"


@pytest.mark.parametrize("strategy", support.BEST_FIRST)
@pytest.mark.parametrize("plugin", ["nvidia", "hami", "operator"])
def test_every_plugin_gets_the_strategy_and_a_class_for_its_own_pod(render, info, plugin, strategy):
    result = render(info(accepts_mounts=True), plugin=plugin, strategy=strategy, strict_allocation=strategy != "envvar")
    (values,) = (yaml.safe_load(text) for name, text in result["files"].items() if name.endswith(".values.yaml"))
    assert values == result["helm_values"]
    if plugin == "operator":
        assert {"name": "DEVICE_LIST_STRATEGY", "value": strategy} in values["devicePlugin"]["env"]
        assert values["operator"]["runtimeClass"] == "nvidia-cdi"
        assert [values[part]["enabled"] for part in ("driver", "toolkit", "migManager", "cdi")] == [False] * 3 + [True]
    else:
        own = values.get("devicePlugin", values)
        assert (own["deviceListStrategy"], own["runtimeClassName"]) == (strategy, "nvidia-cdi")


def test_the_users_values_are_added(render):
    extra = {"devicePlugin": {"env": [{"name": "X", "value": "1"}]}, "migManager": {"enabled": True}}
    values = render(plugin="operator", helm_values=extra)["helm_values"]
    assert {"X", "DEVICE_LIST_STRATEGY"} <= {each["name"] for each in values["devicePlugin"]["env"]}
    assert values["migManager"]["enabled"]


def test_the_values_follow_the_nodes(render, info):
    values = render(info(version="1.7.12", accepts_variable=False), taints=["team=ml:noschedule"])["helm_values"]
    assert values["cdi"]["featureFlags"] == "no-additional-gids-for-device-nodes"
    assert values["securityContext"] == {"capabilities": {"add": ["SYS_ADMIN"]}}
    assert {"key": "team", "operator": "Exists"} in values["tolerations"]


def test_the_labels_are_those_of_feature_discovery(render, info, gpu):
    found = labels_of(render(info(gpus=[gpu(), gpu()]), sharing="mps", replicas=4, labels={"fast": True, "on": "y"}))
    assert found == {
        "nvidia.com/gpu.present": "true",
        "nvidia.com/gpu.machine": "PowerEdge-R750-rev.-2",
        "nvidia.com/gpu.mode": "compute",
        "nvidia.com/gpu.product": "Tesla-T4-SHARED",
        "nvidia.com/gpu.count": "2",
        "nvidia.com/gpu.memory": "15360",
        "nvidia.com/gpu.replicas": "4",
        "nvidia.com/gpu.sharing-strategy": "mps",
        "nvidia.com/gpu.family": "turing",
        "nvidia.com/gpu.compute.major": "7",
        "nvidia.com/gpu.compute.minor": "5",
        "nvidia.com/mig.capable": "false",
        "nvidia.com/mps.capable": "true",
        "nvidia.com/cuda.driver-version.full": "580.178.04",
        "nvidia.com/cuda.driver-version.major": "580",
        "nvidia.com/cuda.driver-version.minor": "178",
        "nvidia.com/cuda.driver-version.revision": "04",
        "nvidia.com/cuda.runtime-version.full": "13.0",
        "nvidia.com/cuda.runtime-version.major": "13",
        "nvidia.com/cuda.runtime-version.minor": "0",
        "fast": "true",
        "on": "y",
    }


def test_mig_instances_are_labelled_and_shared_under_their_resource(render, info, gpu):
    node = info(gpus=[gpu("NVIDIA A100", ["1g.5gb", "1g.5gb", "1g.5gb+me"], "8.0")])
    result = render(node, sharing="time-slicing")
    counts = {key: value for key, value in labels_of(result).items() if key.endswith(".count")}
    assert counts == {
        "nvidia.com/gpu.count": "1",
        "nvidia.com/mig-1g.5gb.count": "2",
        "nvidia.com/mig-1g.5gb.me.count": "1",
    }
    shared = yaml.safe_load(result["helm_values"]["config"]["map"]["default"])["sharing"]["timeSlicing"]["resources"]
    assert [each["name"] + ".count" for each in shared] == list(counts)
    single = labels_of(render(info(gpus=[gpu("NVIDIA A100", ["3g.20gb"] * 2)]), mig_strategy="single"))
    assert (single["nvidia.com/gpu.product"], single["nvidia.com/gpu.count"]) == ("NVIDIA-A100-MIG-3g.20gb", "2")


@pytest.mark.parametrize(
    ("node", "way"),
    [
        ({"strictness_declined": True}, "a pod with an NVIDIA class can set NVIDIA_VISIBLE_DEVICES"),
        (
            {"strictness_declined": True, "runtime": {"default_handler": "nvidia"}},
            "any pod, because an NVIDIA handler is the default",
        ),
        ({"accepts_variable": False, "accepts_mounts": True}, "hostPath"),
    ],
)
def test_each_way_to_an_unallocated_gpu_is_named(render, info, node, way):
    (warning,) = render(info(**node))["warnings"]
    assert way in warning


def test_a_strict_node_draws_no_warning(render, info):
    assert render(info(accepts_variable=False))["warnings"] == []


@pytest.mark.parametrize("plugin", ["nvidia", "hami", "operator"])
def test_no_value_names_a_registry_that_has_a_mirror(render, plugin):
    mirrors = {"docker.io": "m.example/a", "nvcr.io/": "m.example:5000/b/", "registry.k8s.io": "m.example/c"}
    text = yaml.safe_dump(render(plugin=plugin, image_mirrors=mirrors)["helm_values"])
    assert "m.example" in text
    assert not any(registry.strip("/") in text for registry in mirrors)


def test_a_mirror_replaces_whole_names_only():
    mirrors = {"docker.io": "a.example", "docker.io/library": "b.example", "nvcr": "c.example"}
    assert images.mirrored("docker.io/library/python:3", mirrors) == "b.example/python:3"
    assert images.mirrored("nvcr.io/x", mirrors) == "nvcr.io/x"
    with pytest.raises(GpuError, match="no scheme") as refusal:
        images.mirrored("x", {"docker.io": "https://me:secret@a.example"})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("chart", "named"),
    [
        (None, "nvidia-device-plugin --repo=https://nvidia.github.io/k8s-device-plugin"),
        ("https://me:secret@mirror.example/charts", "nvidia-device-plugin --repo=https://mirror.example/charts"),
        ("oci://mirror.example/plugin@sha256:12", "oci://mirror.example/plugin@sha256:12"),
        ("/srv/charts/plugin.tgz", "/srv/charts/plugin.tgz"),
    ],
)
def test_the_command_in_the_values_file_names_the_chart_that_was_asked_for(render, chart, named):
    command = render(chart=chart)["files"]["nvidia-device-plugin.values.yaml"].splitlines()[1]
    assert command.startswith(f"# helm upgrade --install nvidia-device-plugin {named} --version=0.20.0 ")
