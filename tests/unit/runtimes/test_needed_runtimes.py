"""A run fails without the runtime that kubelet uses, or without any. What the node has is described to the finders."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import (
    configure,
    installed,
    k3s_service,
    kubelet,
    needed,
    owner,
    pod_runtime,
    podman,
    programs,
    service,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import effective
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import daemon
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import config as crio_config
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import runtime as crio
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import runtime as docker
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import runtime as k3s
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.service import Service
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import runners, strategies, verification
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.verdict import PROVED, Verdict

BINARIES = Request().handlers
HANDLERS = {name: effective.Handler("io.containerd.runc.v2", binary, {}) for name, binary in BINARIES.items()}
RUNTIMES = {name: {"path": binary} for name, binary in BINARIES.items()}
ON_CRIO = ["kubelet", "--container-runtime-endpoint=unix:///run/crio/crio.sock"]
GPU = SimpleNamespace(pci_address="0000:07:00.0", index=0, uuid="GPU-1", name="T4")


class Machine:
    """Has one sound GPU, and no runtime until a test gives it one."""

    def __init__(self, monkeypatch, folder):
        self.set, self.folder, self.names, self.own = monkeypatch.setattr, folder, [], None
        self.set(state, "FOLDER", str(folder))
        self.set(installed, "names", lambda: self.names)
        self.set(programs, "find", list)
        self.set(commands, "which", lambda name: name if name == "docker" else None)
        for module, name in (
            (daemon, "embedded"),
            (kubelet, "on_host"),
            (daemon, "has_kubelet"),
            (verification.vm_host, "drift"),
        ):
            self.set(module, name, list)
        for module, name in (
            *((each, "find") for each in (daemon, k3s_service, crio.daemon, docker.daemon, owner)),
            (strategies.crio_effective, "observe"),
            (podman, "observe"),
        ):
            self.set(module, name, lambda *_arguments: None)
        self.set(effective, "observe", lambda **_options: self.own)
        self.set(effective, "observe_for_pods", lambda: self.own)
        self.set(verification, "node_lock", lambda: (folder / "lock").open("w"))
        self.set(verification.inventory, "expected", list)
        self.set(verification.nvml, "snapshot", lambda *_arguments: verification.nvml.Snapshot(gpus=[GPU]))
        self.set(runners, "Containerd", lambda *_arguments: None)
        proved = [(SimpleNamespace(gpu=GPU, uuid=GPU.uuid, mig=None), runners.ON_HOST, Verdict(PROVED))]
        self.set(verification, "_probe_strategies", lambda _chooser, found, *_rest: [(each, proved) for each in found])

    def containerd(self, handlers=HANDLERS, live=HANDLERS, cri=True, distribution=None):
        found = effective.Effective("c", "2.1", "f", "a", True, cri, handlers, live, [], distribution=distribution)
        process = daemon.Daemon("c", "f", pid=7, embedder=distribution)
        if distribution:
            self.set(daemon, "embedded", lambda: [process])
            self.set(effective, "observe_for_pods", lambda: found)
        else:
            self.own = found
            self.set(daemon, "find", lambda: process)

    def rancher(self, program, external=None):
        found = k3s_service.Service(program, True, f"{program}.service", "active", "/d", external)
        self.set(k3s_service, "find", lambda: found)

    def crio(self, handlers=None, live=None):
        handlers, live = (BINARIES if each is None else each for each in (handlers, live))
        self.names.append("crio")
        self.set(crio.daemon, "find", lambda: crio.daemon.Crio(Service("crio", pid=8)))
        found = strategies.crio_effective.Effective("1.33", True, "a", handlers, live, "crun", [])
        self.set(strategies.crio_effective, "observe", lambda: found)

    def docker(self, config="{}", info=None, unit="active", claims=None):
        self.names.append("docker")
        path = self.folder / "daemon.json"
        path.write_text(config)
        dockerd = Service("dockerd", unit="docker.service", pid=9 if unit == "active" else None)
        self.set(docker.daemon, "find", lambda: docker.daemon.Docker(dockerd, str(path)))
        self.set(docker.daemon, "info", lambda _address: {"ServerVersion": "26.1.5", **(info or {})})
        self.set(Service, "version", lambda _self: "26.1.5")
        self.set(systemd, "active_state", lambda _unit: unit)
        self.set(service, "invocation", lambda _unit: "")
        if claims is not None:
            record = docker.Record([{"path": each, "value": True} for each in claims])
            record.file(str(path)).save(record)

    def kubelet(self, argv):
        self.set(kubelet, "on_host", lambda: [argv])

    def verify(self, *runtimes, **options):
        try:
            return verification.run(list(BINARIES), b"", 1, list(runtimes), **options)
        except GpuError as error:
            return {"failed": True, "msg": str(error)}

    def fails(self, *runtimes, **options):
        result = self.verify(*runtimes, **options)
        assert result["failed"], result
        return result["msg"]


@pytest.fixture
def node(monkeypatch, tmp_path):
    return Machine(monkeypatch, tmp_path)


def test_a_node_without_a_runtime_passes_on_the_host(node):
    result = node.verify()
    assert (result["failed"], result["path"], result["warnings"]) == (False, "host", [])


@pytest.mark.parametrize("name", ["K3s", "RKE2", "k0s", "MicroK8s"])
def test_a_distribution_without_the_handlers_fails_though_another_runtime_works(node, name):
    node.containerd()
    node.containerd(handlers={}, live={}, distribution=name)
    message = node.fails()
    assert f"kubelet runs its pods on {name}" in message
    assert ("Apply the snippet" in message) == (name in ("k0s", "MicroK8s"))
    assert not node.verify("none")["failed"]
    node.containerd(distribution=name)
    assert not node.verify()["failed"]


def test_a_k3s_that_has_never_started_its_containerd_fails(node):
    node.rancher("k3s")
    assert "kubelet runs its pods on K3s, but it has not been started" in node.fails()
    node.rancher("k3s", "disable-agent")
    assert not node.verify()["failed"]


@pytest.mark.parametrize("in_files", [{}, BINARIES])
def test_a_crio_without_the_handlers_fails_only_if_kubelet_uses_it(node, in_files):
    node.containerd()
    node.crio(in_files, live={})
    assert "Containers of CRI-O were not tried" in node.verify()["warnings"][0]
    node.kubelet(ON_CRIO)
    assert "kubelet runs its pods on CRI-O" in node.fails()
    assert not node.verify("containerd")["failed"]


def test_a_kubelet_on_a_containerd_without_cri_fails(node):
    node.containerd(cri=False)
    assert not node.verify()["failed"]
    node.kubelet(["kubelet"])
    assert "it has CRI turned off" in node.fails()


@pytest.mark.parametrize("name", ["containerd", "CRI-O", "RKE2"])
def test_a_restart_that_the_user_put_off_is_named_and_the_host_is_still_proved(node, name):
    if name == "CRI-O":
        node.crio(live={})
    else:
        node.containerd(live={}, distribution=None if name == "containerd" else name)
    node.fails()
    result = node.verify(restart_pending=True)
    assert (result["failed"], result["gpus"][0]["status"]) == (False, "proved")
    assert f"Not verified: {name} has yet to be restarted." in result["msg"]


def test_dockers_own_containerd_is_no_proof_of_docker(node):
    node.containerd(cri=False)
    node.docker()
    assert "Docker is this node's only container runtime" in node.fails()
    node.containerd()
    assert not node.verify()["failed"]


def test_two_runtimes_that_both_cannot_be_tried_fail(node):
    node.docker(unit="inactive")
    node.names.append("podman")
    node.set(podman, "observe", lambda _folder: podman.Podman("podman", "3.4", [], "It is too old."))
    assert "gave a container a GPU. Docker: It is not running. Start it. Podman: It is too old." in node.fails()
    assert not node.verify("none")["failed"]


@pytest.mark.parametrize(
    ("config", "info", "unit", "words"),
    [
        ("{}", {}, "active", "neither our CDI devices nor the runtime"),
        ("{}", {"Runtimes": RUNTIMES}, "active", "has lost features.cdi"),
        (
            '{"features": {"cdi": true}, "cdi-spec-dirs": ["/etc/cdi"]}',
            {"Runtimes": RUNTIMES, "CDISpecDirs": ["/etc/cdi"]},
            "active",
            "cdi-spec-dirs leave out /var/run/cdi",
        ),
        ("{}", {}, "failed", "failed to start"),
        ("{}", {}, "inactive", None),
        ('{"features": {"cdi": false}}', {"Runtimes": RUNTIMES}, "active", None),
        ('{"features": {"cdi": true}}', {"Runtimes": RUNTIMES}, "active", None),
    ],
)
def test_a_docker_that_we_set_up_fails_once_it_is_broken_but_not_by_choice(node, config, info, unit, words):
    node.containerd()
    node.docker(config, info, unit, claims=[["features", "cdi"]])
    result = node.verify()
    assert result["failed"] == bool(words), result
    assert (words or "") in result["msg"]


OPTIONAL = {"required": False, "bundle": b"", "default_runtime": None, "copy_cri_table": False}


@pytest.mark.parametrize("program", ["k3s", "rke2"])
def test_a_refusal_on_k3s_fails_the_run_though_nobody_named_it(node, program):
    def refuse(*_arguments, **_options):
        raise Refused("It needs a restart.")

    node.rancher(program)
    node.set(k3s.planner, "make", refuse)
    with pytest.raises(
        GpuError, match=r"needs a restart\. kubelet runs .* nvidia_runtime_manage.* Nothing was changed"
    ):
        configure.run(k3s.on_node(), OPTIONAL, True)
    assert "left as it is" in configure.run(k3s.on_node(), {**OPTIONAL, "state": "absent"}, True)["warnings"][0]


def test_a_restart_of_crio_without_consent_is_refused_where_kubelet_uses_it(node):
    node.containerd()
    node.crio()
    node.set(crio.daemon.Crio, "folder", str(node.folder / "crio.conf.d"))
    node.set(crio.daemon.Crio, "main", "")
    node.set(crio.daemon, "find", lambda: crio.daemon.Crio(Service("crio", unit="crio.service", pid=8)))
    node.set(crio.daemon, "running", lambda _address: crio_config.Settings())
    node.set(crio.daemon, "validate", lambda _command: None)
    node.set(crio.daemon, "harm_of_restart", lambda *_arguments: ["stop 3 containers"])
    node.set(Service, "version", lambda _self: "1.33.0")
    node.set(service, "followers", lambda _unit: [])
    node.set(service, "invocation", lambda _unit: "")
    result = configure.run(crio.CrioRuntime(), OPTIONAL, True)
    assert result["configured"] and result["restart_required"] and "gpu_allow_disruption" in result["warnings"][0]
    node.kubelet(ON_CRIO)
    with pytest.raises(Refused, match=r"stop 3 containers.*gpu_allow_disruption.*kubelet runs its pods on CRI-O"):
        configure.run(crio.CrioRuntime(), OPTIONAL, True)


@pytest.mark.parametrize("config", ["{", '{"features": {"cdi": true}, "cdi-spec-dirs": ["/etc/cdi"]}'])
def test_a_docker_that_cannot_be_set_up_is_passed_over_only_if_it_is_new_and_not_alone(node, config):
    node.docker(config, unit="inactive")
    node.set(docker.daemon.Docker, "validate", lambda *_arguments: None)
    with pytest.raises(GpuError, match="only container runtime"):
        configure.run(docker.DockerRuntime(), OPTIONAL, True)
    node.containerd()
    assert "Docker was left as it is" in configure.run(docker.DockerRuntime(), OPTIONAL, True)["warnings"][0]
    node.docker(config, unit="inactive", claims=[])
    with pytest.raises(GpuError, match="An earlier run set Docker up"):
        configure.run(docker.DockerRuntime(), OPTIONAL, True)


ONLY_ETC = '{"features": {"cdi": true}, "cdi-spec-dirs": ["/etc/cdi"]}'


def test_dockers_folders_are_held_against_where_the_spec_is_going(node):
    node.docker(ONLY_ETC, unit="inactive")
    node.set(docker.daemon.Docker, "validate", lambda *_arguments: None)
    assert configure.run(docker.DockerRuntime(), {**OPTIONAL, "spec_path": "/etc/cdi/nvidia.yaml"}, True)["configured"]
    records.CDI.save({"path": "/etc/cdi/nvidia.yaml"})
    assert configure.run(docker.DockerRuntime(), OPTIONAL, True)["configured"]
    with pytest.raises(GpuError, match="leave out /var/run/cdi"):
        configure.run(docker.DockerRuntime(), {**OPTIONAL, "spec_path": ""}, True)


@pytest.mark.parametrize(
    ("record", "content"),
    [("docker", {"enable_cdi": False}), ("runtime-settings", {"settings": {"enable_cdi": False}})],
)
def test_dockers_folders_do_not_matter_where_cdi_was_declined(node, record, content):
    node.docker(ONLY_ETC, {"Runtimes": RUNTIMES, "CDISpecDirs": ["/etc/cdi"]})
    assert "cdi-spec-dirs leave out" in node.fails()
    (docker.Record.file(str(node.folder / "daemon.json")) if record == "docker" else records.by_name(record)).save(
        content
    )
    assert not node.verify()["failed"]


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(("socket", "name"), [("cri-dockerd.sock", "docker"), ("crio/crio.sock", "crio")])
def test_the_endpoint_of_k3s_tells_which_runtime_runs_its_pods(node, socket, name, in_file):
    node.containerd()
    node.crio()
    node.docker()
    config, endpoint = node.folder / "config.yaml", f"unix:///run/{socket}"
    config.write_text(f"container-runtime-endpoint: {endpoint}\n" * in_file)
    argv = ["k3s", "server", f"--config={config}", *[f"--container-runtime-endpoint={endpoint}"] * (not in_file)]
    unit = {"k3s.service": {"ActiveState": "active", "ExecStart": ""}}
    node.set(systemd, "booted", lambda: True)
    node.set(systemd, "systemctl", lambda *_arguments, **_options: SimpleNamespace(out="k3s.service enabled\n"))
    node.set(systemd, "show", lambda *_arguments: unit)
    node.set(k3s_service, "environment", lambda _unit: {})
    node.set(k3s_service, "command_line", lambda *_arguments: argv)
    node.set(k3s_service, "find", lambda: k3s_service._from_units([]))
    assert needed.of_kubelet() == name
    assert docker.exemption.runs_pods() == (name == "docker")
    assert (pod_runtime.observe([["k3s server"]]).name == "crio") == (name == "crio")


def test_a_hang_of_nvml_fails_even_if_every_gpu_had_answered(monkeypatch, tmp_path):
    machine = Machine(monkeypatch, tmp_path)
    hung = verification.nvml.Snapshot(gpus=[GPU], error="NVML did not answer within 30 s.", hung=True)
    machine.set(verification.nvml, "snapshot", lambda *_arguments: hung)
    result = verification.run(["nvidia"], b"", 10, [])
    assert result["failed"] and hung.error in result["msg"]
