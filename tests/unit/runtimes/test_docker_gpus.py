"""When `docker run --gpus` needs a restart, against a server that answers with dockerd's own words."""

import http.server
import json
import os
import socketserver
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import daemon, runtime
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.service import Service

LEGACY, CDI = "nvidia-container-runtime-hook", "nvidia-cdi-hook"
WITHOUT_DRIVER = 'could not select device driver "" with capabilities: [[gpu nvidia]]'
WITH_DRIVER = "cannot set both Count and DeviceIDs on device request"
BY_AMDS_DRIVER = "failed to discover GPU vendor from CDI: no known GPU vendor found"
RUNTIMES = {name: {"path": binary} for name, binary in Request().handlers.items()}
PENDING = "do not work until Docker is restarted"


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """A running Docker whose config is already right."""
    node = SimpleNamespace(refusal=WITHOUT_DRIVER, created=201, running=0, requests=[], version="", pid=os.getpid())

    class Api(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body):
            node.requests.append(self.command)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() if body else b"")

        def do_GET(self):
            folders = [] if node.version.startswith("20.") else ["/etc/cdi", "/var/run/cdi"]
            info = {"ServerVersion": node.version, "ContainersRunning": node.running, "CDISpecDirs": folders}
            self.answer(200, {**info, "Runtimes": RUNTIMES})

        def do_POST(self):
            if self.path.startswith("/containers/create"):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                node.capabilities = body["HostConfig"]["DeviceRequests"][0]["Capabilities"]
                return self.answer(node.created, {"message": "denied"})
            to_amd = node.version == "29.7.2" and node.capabilities == [["gpu"]]
            return self.answer(500, {"message": BY_AMDS_DRIVER if to_amd else node.refusal})

        def do_DELETE(self):
            self.answer(204, None)

    def install(name):
        (tmp_path / name).touch(0o755)

    def plan(version, **request):
        node.version = version
        arguments = [f"--host=unix://{tmp_path}/sock", f"--config-file={tmp_path}/daemon.json"]
        found = Service("/bin/true", arguments, {"PATH": str(tmp_path)}, unit="docker.service", pid=node.pid)
        monkeypatch.setattr(daemon.service, "find", lambda *_arguments: found)
        return runtime.DockerRuntime().plan(Request(**request), check=True).report()

    node.install, node.plan = install, plan
    (tmp_path / "daemon.json").write_text(json.dumps({"runtimes": RUNTIMES, "features": {"cdi": True}}))
    monkeypatch.setattr(Service, "version", lambda _self: node.version)
    monkeypatch.setattr(daemon, "rootless", list)
    monkeypatch.setattr(runtime.service, "followers", lambda _unit: [])
    monkeypatch.setattr(runtime.service, "invocation", lambda _unit: "")
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(toolkit, "CONFIG", f"{tmp_path}/config.toml")
    monkeypatch.setattr(toolkit, "ctk", lambda: "/usr/bin/nvidia-ctk")
    with socketserver.UnixStreamServer(f"{tmp_path}/sock", Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield node
        server.shutdown()


@pytest.mark.parametrize(
    ("version", "hook"), [("20.10.24", LEGACY), ("26.1.5", LEGACY), ("29.2.0", CDI), ("29.7.2", CDI)]
)
def test_an_idle_docker_that_started_before_the_toolkit_is_restarted(docker, version, hook):
    docker.install(hook)
    result = docker.plan(version)
    assert (result["changes"], result["warnings"]) == (["restart docker.service"], [])
    assert docker.requests.count("DELETE") == 1


def test_a_busy_docker_needs_consent_and_the_run_says_what_does_not_work(docker):
    docker.install(LEGACY)
    docker.running = 2
    with pytest.raises(GpuError, match="restart before --gpus works, which would stop 2 running"):
        docker.plan("20.10.24")
    for request in ({"required": False}, {"restart": False}):
        result = docker.plan("20.10.24", **request)
        assert result["restart_required"] and not result["changed"]
        assert PENDING in " ".join(result["warnings"])
    assert docker.plan("20.10.24", allow_disruption=True)["changes"] == ["restart docker.service"]


def test_the_restart_is_foreseen_before_the_toolkit_is_installed(docker, monkeypatch):
    monkeypatch.setattr(toolkit, "ctk", lambda: None)
    result = docker.plan("29.2.0")
    assert (result["changes"], result["warnings"]) == (["restart docker.service"], [])


def test_a_docker_that_will_get_no_toolkit_is_not_restarted(docker, monkeypatch):
    monkeypatch.setattr(toolkit, "ctk", lambda: None)
    assert "restart docker.service" not in docker.plan("29.2.0", handlers={})["changes"]


def test_the_setting_for_rootless_containers_is_named_as_what_breaks_the_legacy_hook(docker, tmp_path):
    docker.install(LEGACY)
    docker.refusal = WITH_DRIVER
    (tmp_path / "config.toml").write_text("[nvidia-container-cli]\nno-cgroups = true\n")
    assert "no-cgroups = true" in docker.plan("26.1.5")["warnings"][0]


def test_an_upgraded_hook_needs_no_restart(docker):
    docker.install(LEGACY)
    docker.refusal = WITH_DRIVER
    result = docker.plan("26.1.5")
    assert not (result["changed"] or result["restart_required"] or result["warnings"])


def test_a_daemon_that_started_after_the_hook_came_is_not_asked(docker):
    docker.install(LEGACY)
    time.sleep(0.05)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as later:
        docker.pid = later.pid
        assert not docker.plan("26.1.5")["changed"]
    assert docker.requests == ["GET"]


def test_a_daemon_that_will_not_say_is_not_restarted_on_a_guess(docker):
    docker.install(LEGACY)
    docker.created = 403
    result = docker.plan("26.1.5")
    assert not result["changed"]
    assert "could not be asked whether it takes --gpus" in result["warnings"][0]


def test_a_hook_that_this_docker_cannot_use_is_named_and_restarts_nothing(docker):
    docker.install(CDI)
    result = docker.plan("28.5.2")
    assert not result["changed"]
    assert f"{LEGACY} is not on dockerd's PATH" in result["warnings"][0]


@pytest.mark.parametrize(("version", "warns"), [("29.1.3", True), ("29.2.0", False)])
def test_cdi_mode_stops_the_legacy_hook_only(docker, tmp_path, version, warns):
    docker.install(LEGACY)
    docker.install(CDI)
    docker.refusal = WITH_DRIVER
    (tmp_path / "config.toml").write_text('[nvidia-container-runtime]\nmode = "cdi"\n')
    assert ("without --runtime nvidia" in " ".join(docker.plan(version)["warnings"])) == warns
