"""When a node becomes strict, and what it reads of its device plugin for that."""

import base64
import json
import subprocess
from types import SimpleNamespace

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.pod import provision
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import (
    allocation,
    device_plugin,
    pod_runtime,
    wrapper_text,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import exemption
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import config as toolkit_config
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import (
    docker_programs,
    strictness,
)
from lab.standin.toolkit import config as stand_in_config
from lab.standin.toolkit import runtime as stand_in

CHEAT = {"annotations": {"cdi.k8s.io/x": "nvidia.com/gpu=all"}, "process": {"env": ["NVIDIA_VISIBLE_DEVICES=all"]}}


class Node:
    """It has a kubelet, and containerd with CDI on."""

    def __init__(self, folder):
        self.folder, self.specs = folder, []
        self.runtime = pod_runtime.PodRuntime("containerd", "2.1.4", True, handlers={"runc": ""})

    def add_plugin(self, env, capabilities=(), mounts=None, image="nvcr.io/nvidia/k8s-device-plugin:v0.20.0"):
        mounts = {"/var/lib/kubelet/device-plugins": "/var/lib/kubelet/device-plugins", **(mounts or {})}
        process = {"args": ["plugin"], "env": [f"{name}={value}" for name, value in env.items()]}
        spec = {
            "process": {**process, "capabilities": {"bounding": list(capabilities)}},
            "mounts": [{"destination": inside, "source": str(source)} for inside, source in mounts.items()],
            "annotations": {"io.kubernetes.cri.sandbox-name": "plugin-x1", "io.kubernetes.cri.image-name": image},
        }
        self.specs.append(spec)

    def checkpoint(self, **data):
        (self.folder / "checkpoint").write_text(json.dumps({"Data": data}))

    def run(self, strategy="auto", asked=None, wait_for=(), allow_disruption=False):
        decision = strictness.decide(strategy, asked, allow_disruption, wait_for)
        toolkit_config.plan(decision.settings)[0].apply()
        return decision

    def grants(self, bundle):
        """What NVIDIA's runtime takes a container to ask for, with the toolkit's config and with the wrapper's."""
        path = self.folder / "config.toml"
        own = path.read_bytes() if path.exists() else b""
        texts = (own.decode(), wrapper_text.config(own, ["/etc/cdi"]))
        defaults = {toolkit.PREFIXES: ["cdi.k8s.io/"]}
        configs = ({**defaults, **dict(stand_in_config._flatten(tomllib.loads(text)))} for text in texts)
        return {name for settings in configs for name in stand_in.requests(settings, bundle)}


@pytest.fixture
def node(tmp_path, monkeypatch):
    found = Node(tmp_path)
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(toolkit, "CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setattr(device_plugin, "CHECKPOINT", str(tmp_path / "checkpoint"))
    monkeypatch.setattr(device_plugin, "_of_containerd", lambda: found.specs)
    monkeypatch.setattr(pod_runtime, "observe", lambda _kubelets: found.runtime)
    monkeypatch.setattr(allocation, "has_kubelet", lambda: True)
    monkeypatch.setattr(exemption, "lacking", list)
    return found


def test_a_node_without_a_plugin_becomes_strict_and_says_once_what_a_plugin_needs(node):
    assert node.grants(CHEAT)
    assert "SYS_ADMIN" in node.run().advice
    assert node.grants(CHEAT) == set()
    assert node.run().advice == ""


def test_a_node_without_a_kubelet_is_left_as_it_is(node, monkeypatch):
    monkeypatch.setattr(allocation, "has_kubelet", lambda: False)
    assert node.run("envvar").settings == {}


def test_a_choice_against_it_is_kept_until_the_user_takes_it_back(node):
    node.run("envvar", False)
    node.run("envvar")
    assert node.grants(CHEAT) == {"all"}
    node.run(asked=True)
    node.run()
    assert node.grants(CHEAT) == set()


@pytest.mark.parametrize(
    ("runtime", "strategy", "honoured"),
    [
        ({"name": "crio"}, "cdi-annotations", False),
        ({"pod_annotations": ["*/*"]}, "cdi-annotations", False),
        ({"native_cdi": False}, "cdi-annotations", True),
        ({"native_cdi": False, "plugin_annotations": ["cdi.k8s.io/*"]}, "auto", True),
    ],
)
def test_annotations_count_only_where_a_plugin_alone_can_write_them(node, monkeypatch, runtime, strategy, honoured):
    monkeypatch.setattr(device_plugin, "_of_crio", list)
    node.run()
    vars(node.runtime).update(runtime)
    node.run(strategy)
    assert bool(node.grants(CHEAT)) == honoured


@pytest.mark.parametrize(
    ("env", "capabilities", "cause"),
    [
        ({}, ["CAP_SYS_ADMIN"], "uses envvar"),
        ({"DEVICE_LIST_STRATEGY": "cdi-cri"}, [], "lacks CAP_SYS_ADMIN"),
        ({"DEVICE_LIST_STRATEGY": "envvar,volume-mounts"}, ["CAP_SYS_ADMIN"], "uses envvar"),
        ({"DEVICE_LIST_STRATEGY": "envvar,cdi-annotations", "CDI_ANNOTATION_PREFIX": "n/"}, [], "uses envvar"),
    ],
)
def test_a_plugin_that_needs_the_variable_is_refused_unless_the_play_will_change_it(node, env, capabilities, cause):
    node.add_plugin(env, capabilities)
    for asked in (None, True):
        with pytest.raises(GpuError, match=f"plugin-x1 {cause}.*_install=true.*gpu_strict_allocation=false"):
            node.run(asked=asked)
    assert node.run(wait_for=["plugin"]).pending
    assert node.grants(CHEAT) == {"all"}


def test_a_plugin_for_other_devices_does_not_count(node):
    node.add_plugin({}, image="nvcr.io/nvidia/mellanox/sriov-network-device-plugin:v3")
    assert not node.run().pending


def test_a_plugins_config_is_read_through_its_mounts_and_the_link_of_its_sidecar(node, tmp_path):
    for name in ("config", "available"):
        (tmp_path / name).mkdir()
    (tmp_path / "config/config.yaml").symlink_to("/available-configs/default")
    mounts = {"/config": tmp_path / "config", "/available-configs": tmp_path / "available"}
    node.add_plugin({"CONFIG_FILE": "/config/config.yaml"}, ["CAP_SYS_ADMIN"], mounts)
    with pytest.raises(GpuError, match="config file in the pod plugin-x1 cannot be read"):
        node.run()
    (tmp_path / "available/default").write_text("version: v1\n")
    with pytest.raises(GpuError, match="uses envvar"):
        node.run()
    (tmp_path / "available/default").write_text("flags:\n  plugin:\n    deviceListStrategy: [cdi-cri]\n")
    node.run()
    assert node.grants(CHEAT) == set()


@pytest.mark.parametrize("remembered", [[], ["GPU-a"]])
def test_a_node_with_the_dra_driver_becomes_strict_with_no_word_of_a_plugin(node, monkeypatch, remembered):
    node.checkpoint(RegisteredDevices={"nvidia.com/gpu": remembered})
    monkeypatch.setattr(strictness.processes, "running", lambda: [SimpleNamespace(name="gpu-kubelet-plu")])
    decision = node.run()
    assert (decision.pending, decision.advice, node.grants(CHEAT)) == ([], "", set())


def test_a_plugin_that_only_kubelet_knows_is_refused_until_the_user_decides(node):
    node.checkpoint(RegisteredDevices={"nvidia.com/gpu": ["GPU-a"]})
    with pytest.raises(GpuError, match=r"cannot be told.*gpu_strict_allocation=true.*gpu_strict_allocation=false"):
        node.run()
    node.run(asked=True)
    assert node.grants(CHEAT) == set()


@pytest.mark.parametrize(
    ("answer", "refused"),
    [
        (b"\n\x1f\n\x16NVIDIA_VISIBLE_DEVICES\x12\x05GPU-a", True),
        (b"\n\x16NVIDIA_VISIBLE_DEVICES\x12\x21/var/run/nvidia-container-devices", False),
        (b"*\x28\n\x26k8s.device-plugin.nvidia.com/gpu=GPU-a", False),
    ],
)
def test_a_running_pod_that_was_served_by_the_variable_needs_consent(node, monkeypatch, answer, refused):
    entry = {"ResourceName": "nvidia.com/gpu", "AllocResp": base64.b64encode(answer).decode()}
    node.checkpoint(PodDeviceEntries=[{**entry, "PodUID": uid} for uid in ("ab-cd", "gone-1")])
    peek = device_plugin.files.peek
    group = "0::/kubepods.slice/kubepods-podab_cd.slice"
    monkeypatch.setattr(device_plugin.files, "peek", lambda path: group if path.endswith("/cgroup") else peek(path))
    if refused:
        with pytest.raises(GpuError, match=r"1 pod\(s\).*ab-cd.*gpu_allow_disruption"):
            node.run()
    node.run(allow_disruption=refused)
    assert node.grants(CHEAT) == set()


@pytest.mark.parametrize(("namespace", "exempt"), [("moby", True), ("k8s.io", False)])
def test_dockers_hook_has_its_own_config_only_in_dockers_containers(tmp_path, namespace, exempt):
    bundle = tmp_path / f"io.containerd.runtime.v2.task/{namespace}/moby"
    bundle.mkdir(parents=True)
    script = docker_programs.hook_script("/bin/echo", "/own.toml")
    done = subprocess.run(["sh", "-c", script, "hook", "prestart"], cwd=bundle, capture_output=True, check=True)
    assert done.stdout == (b"-config /own.toml prestart\n" if exempt else b"prestart\n")


def test_an_old_containerd_that_needs_the_prefix_and_passes_a_pods_annotations_is_refused(node):
    globs = ["cdi.k8s.io/*"]
    vars(node.runtime).update(version="1.6.20", native_cdi=False, plugin_annotations=globs, pod_annotations=globs)
    with pytest.raises(GpuError, match="has the pod_annotations"):
        node.run()
    assert toolkit.PREFIXES not in node.run(asked=False).settings


def test_a_pools_node_waits_for_its_pods_that_were_served_by_the_variable(node, monkeypatch, tmp_path):
    monkeypatch.setattr(device_plugin, "pods_served_by_variable", lambda: ["ab-cd"])
    monkeypatch.setattr(toolkit, "WRAPPER_CONFIG", str(tmp_path))
    wish = provision.Wish(str(tmp_path), "cdi-annotations", True, False, False, False)
    with pytest.raises(GpuError, match="ab-cd"):
        provision._plan_toolkit(wish, None)


@pytest.mark.parametrize(("external", "exempt"), [(None, True), ("docker", False)])
def test_a_docker_that_runs_the_pods_of_k3s_is_strict_too(node, monkeypatch, tmp_path, external, exempt):
    monkeypatch.setattr(exemption, "is_in_place", lambda: True)
    monkeypatch.setattr(exemption.k3s_service, "find", lambda: SimpleNamespace(external=external, endpoint=""))
    plan = docker_programs.plan(node.run().settings, ["/etc/cdi"], str(tmp_path / "runtime"))
    written = []
    monkeypatch.setattr(files, "write", lambda _path, content, _mode: written.append(content.decode()))
    for step in plan.steps:
        if step.summary.endswith(".toml"):
            step.action()
    configs = list(map(tomllib.loads, written))
    assert [config[toolkit.ACCEPT_VARIABLE] for config in configs] == [exempt] * 2


def test_a_docker_that_would_lose_its_gpus_is_refused_unless_the_play_will_change_it(node, monkeypatch):
    monkeypatch.setattr(exemption, "lacking", lambda: ["nvidia"])
    with pytest.raises(GpuError, match=r"Docker's runtime nvidia.*Run site.*gpu_strict_allocation=false"):
        node.run()
    assert node.run(wait_for=["docker", "plugin"]).pending == ["docker"]
    assert node.grants(CHEAT) == {"all"}
