"""Real Docker and real Podman, Debian 13's on one node that the tests share in order, and Debian 12's on another."""

import json

import pytest
from harness import plays
from integration.runtimes.by_hand import Modules
from lab import Node

CONFIG = "/etc/docker/daemon.json"
OVERRIDE = "/etc/systemd/system/docker.service.d/test.conf"
RUNTIME = "/usr/bin/nvidia-container-runtime"
HOOK = "/usr/bin/nvidia-container-runtime-hook"
NO_GPUS = "GPU reservations do not work until Docker is restarted"
SECRET = "not-a-secret"
THEIRS = '{\r\n\t"log-level": "info",\r\n\t"labels": ["token=' + SECRET + '"]\r\n}\r\n'
OPEN_EACH = "for n in 0 1; do (mknod /dev/try$n c 195 $n; cat /dev/try$n) 2>&1; done; ls /dev/nvidia[0-9]"


def prepare(name, platform, hardware):
    node = Node.create(name, platform, hardware)
    node.write(CONFIG, THEIRS)
    node.run(
        "set -e; mkdir -p /opt/root/{bin,etc}; cp /usr/bin/busybox /opt/root/bin/;"
        "for name in sh cat ls mknod sleep; do ln -s busybox /opt/root/bin/$name; done;"
        "tar -C /opt/root -c . | docker import - busybox"
    )
    return Modules(node)


def runtimes_of(node):
    return set(json.loads(node.run("docker info --format '{{json .Runtimes}}'").stdout))


def through(result):
    return {each["name"]: (each["through"], each["status"]) for each in result["runtimes"]}


def doctor(node):
    return {each["id"]: each for each in json.loads(node.run("gpu-node doctor --json", check=False).stdout)["findings"]}


def require_only_gpu_0(node, command):
    """A granted device has no driver behind it, and any other may not be opened."""
    granted, other, *nodes = node.run(f"{command} /bin/sh -c '{OPEN_EACH}'").stdout.splitlines()
    assert "No such device" in granted
    assert "not permitted" in other
    assert nodes == ["/dev/nvidia0"]


@pytest.fixture(scope="module")
def modules():
    modules = prepare("engines-13", "debian13-engines", "2xt4")
    yield modules
    modules.node.remove()


@pytest.fixture
def plain(modules):
    """Docker as it was before any run."""
    modules.node.run(f"rm -f {OVERRIDE} /etc/gpu-node/docker.json; systemctl daemon-reload")
    modules.node.write(CONFIG, THEIRS)
    modules.node.run("systemctl reset-failed; systemctl restart docker")
    return modules


def test_site_leaves_a_busy_docker_running_and_says_what_is_pending(modules):
    node, start = modules.node, modules.start_of("docker")
    node.run("docker run --detach --name=job busybox /bin/sleep 900")
    run = plays.play(node, "--diff")
    assert "needs a restart before --gpus and --device nvidia.com/gpu=N work, which would stop 1" in run.text
    assert NO_GPUS in run.text
    assert (
        "could not select device driver" in node.run("docker run --rm --gpus all busybox /bin/ls", check=False).stderr
    )
    assert NO_GPUS in doctor(node)["docker-gpus-unavailable"]["message"]
    assert "through docker --runtime nvidia-cdi, podman --device" in run.text
    assert SECRET not in run.output
    assert "gpu_allow_disruption" in modules.fails("docker_runtime")
    assert not modules.succeeds("docker_runtime", required=False)["changed"]
    assert modules.start_of("docker") == start
    assert node.run("docker inspect --format '{{.State.Running}}' job").stdout == "true\n"


def test_after_site_both_give_a_container_its_gpu_and_a_second_run_changes_nothing(modules):
    node = modules.node
    node.run("docker rm --force job")
    assert "through docker --device, docker --gpus, podman --device" in plays.play(node).text
    require_only_gpu_0(node, "docker run --rm --gpus device=0 busybox")
    assert node.run("docker run --rm --gpus all busybox /bin/sh -c 'ls /dev/nvidia[0-9]'").stdout.count("nvidia") == 2
    # An upgrade of the toolkit replaces the hook, which this daemon has already found.
    node.run(f"cp -p {HOOK} {HOOK}.new; mv {HOOK}.new {HOOK}")
    assert "docker-gpus-unavailable" not in doctor(node)
    require_only_gpu_0(node, "docker run --rm --device nvidia.com/gpu=0 busybox")
    require_only_gpu_0(
        node, "podman run --rm --network=none --cap-add=MKNOD --device nvidia.com/gpu=0 --rootfs /opt/root"
    )
    start = modules.start_of("docker")
    assert plays.play(node).changed == 0
    assert modules.start_of("docker") == start
    assert list(json.loads(node.read(CONFIG)).items())[:2] == list(json.loads(THEIRS).items())
    assert modules.succeeds("gpu_facts")["ansible_facts"]["gpu"]["runtimes"]["podman"]["version"].startswith("5.")
    left = node.run("docker ps -aq; docker images --format '{{.Repository}}'; podman ps -aq; podman images -q")
    assert left.stdout == "busybox\n"


@pytest.mark.extended
def test_verification_fails_once_docker_has_lost_what_it_was_given(modules):
    node, ours = modules.node, modules.node.read(CONFIG)
    found = []
    for text in (json.dumps({**json.loads(ours), "cdi-spec-dirs": ["/etc/cdi"]}), "{}", ours):
        node.write(CONFIG, text)
        node.run("systemctl reset-failed; systemctl restart docker")
        found.append(modules.run("gpu_verify"))
    assert [bool(each.get("failed")) for each in found] == [True, True, False]
    assert "cdi-spec-dirs leave out" in found[0]["msg"]
    assert "An earlier run set Docker up" in found[1]["msg"]


@pytest.mark.extended
def test_a_gpu_that_does_not_arrive_fails_and_an_engine_out_of_order_is_skipped(modules):
    node, conf = modules.node, "/etc/containers/containers.conf.d/test.conf"
    node.write(conf, '[containers]\ndevices = ["/dev/nvidia1"]\n')
    assert "through podman --device, the container also got" in modules.fails("gpu_verify", runtimes=["podman"])
    node.write(conf, '[engine]\nruntime = "/bin/false"\n')
    result = modules.succeeds("gpu_verify")
    assert through(result)["podman"] == ([], "skipped")
    assert through(result)["docker"] == (["docker --device", "docker --gpus"], "proved")
    assert (result["path"], result["handlers"]) == ("handler", ["nvidia-cdi", "nvidia"])
    assert "even without a GPU" in modules.fails("gpu_verify", runtimes=["podman"])
    node.run(f"rm {conf}")


@pytest.mark.extended
def test_a_broken_hook_fails_and_gpus_is_proved_under_strict_allocation(modules):
    node, conf = modules.node, "/etc/nvidia-container-runtime/config.toml"
    node.run(f"mv {HOOK} /opt/hook; cp /bin/false {HOOK}")
    broken = modules.fails("gpu_verify", runtimes=["docker"])
    node.run(f"mv /opt/hook {HOOK}; cp {conf} /opt/config.toml")
    assert "through docker --gpus, the probe did not run" in broken
    node.run("nvidia-ctk config --in-place --set accept-nvidia-visible-devices-envvar-when-unprivileged=false")
    strict = modules.run("gpu_verify", runtimes=["docker"])
    node.run("nvidia-ctk config --in-place --set nvidia-container-runtime.mode=cdi")
    refused = node.run("docker run --rm --cap-add=SYS_ADMIN --gpus all busybox /bin/ls", check=False)
    in_cdi_mode, found = modules.run("gpu_verify", runtimes=["docker"]), doctor(node)
    node.run(f"cp /opt/config.toml {conf}")
    assert through(strict)["docker"] == (["docker --device", "docker --gpus"], "proved")
    assert "specify the --runtime=nvidia flag" in refused.stderr
    assert through(in_cdi_mode)["docker"] == (["docker --device"], "proved")
    assert "do not work without --runtime nvidia" in in_cdi_mode["warned"]
    assert found["docker-gpus-unavailable"]["severity"] == "warning"


@pytest.mark.extended
def test_a_default_runtime_needs_only_a_reload_and_absent_restores_the_file(modules):
    node, start = modules.node, modules.start_of("docker")
    assert modules.succeeds("docker_runtime", default_runtime="nvidia")["changes"] == [
        f"write {CONFIG}",
        "reload Docker",
    ]
    assert node.run("docker info --format '{{.DefaultRuntime}}'").stdout == "nvidia\n"
    assert modules.start_of("docker") == start
    node.run(f"mv {RUNTIME} /opt/runtime; cp /bin/false {RUNTIME}")
    broken = modules.fails("gpu_verify", runtimes=["docker"])
    node.run(f"mv /opt/runtime {RUNTIME}")
    assert "through docker --device, the probe did not run" in broken
    assert modules.succeeds("docker_runtime", state="absent")["restarted"]
    assert node.read(CONFIG).decode() == THEIRS
    assert "nvidia" not in runtimes_of(node)
    assert not modules.succeeds("docker_runtime", state="absent")["changed"]


@pytest.mark.extended
@pytest.mark.parametrize("deferred", [False, True])
def test_a_file_that_docker_does_not_start_with_is_rolled_back(plain, deferred):
    plain.node.write(OVERRIDE, f"[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q nvidia {CONFIG}'\n")
    plain.node.run("systemctl daemon-reload")
    if deferred:
        assert plain.succeeds("docker_runtime", restart=False)["restart_required"]
    assert "previous config is back in place, and Docker is running" in plain.fails("docker_runtime")
    assert plain.node.read(CONFIG).decode() == THEIRS
    assert "nvidia" not in runtimes_of(plain.node)


@pytest.mark.extended
def test_what_dockerd_rejects_is_refused_before_any_change(plain):
    text, start = json.dumps({"storage-driver": SECRET}), plain.start_of("docker")
    plain.node.write(CONFIG, text)
    message = plain.fails("docker_runtime")
    assert "both as a flag and in the configuration file: storage-driver" in message
    assert SECRET not in message
    assert "Docker was left as it is" in plain.succeeds("docker_runtime", required=False)["warned"]
    assert (plain.node.read(CONFIG).decode(), plain.start_of("docker")) == (text, start)


@pytest.mark.extended
def test_a_container_survives_the_restart_under_live_restore(plain):
    plain.node.write(CONFIG, '{"live-restore": true}')
    plain.node.run("systemctl restart docker; docker run --detach --name=job busybox /bin/sleep 900")
    pid = plain.node.run("docker inspect --format '{{.State.Pid}}' job").stdout
    assert not plain.succeeds("docker_runtime", required=False)["restarted"]
    assert plain.succeeds("docker_runtime")["restarted"]
    assert plain.node.run("docker inspect --format '{{.State.Pid}}' job").stdout == pid
    plain.node.run("docker rm --force job")


@pytest.mark.extended
def test_a_stopped_docker_stays_stopped_and_its_unit_names_the_file(plain):
    node = plain.node
    node.write("/opt/site.json", "")
    node.write(
        OVERRIDE,
        "[Service]\nExecStart=\nExecStart=/usr/sbin/dockerd -H fd:// --config-file /opt/site.json $DOCKER_OPTS\n",
    )
    node.run("systemctl stop docker; systemctl daemon-reload")
    assert plain.succeeds("docker_runtime", check_mode=True)["changes"] == ["write /opt/site.json"]
    assert node.read("/opt/site.json") == b""
    plain.succeeds("docker_runtime")
    assert through(plain.succeeds("gpu_verify"))["docker"] == ([], "skipped")
    assert node.run("systemctl is-active docker", check=False).stdout == "inactive\n"
    node.run("systemctl start docker")
    assert not plain.succeeds("docker_runtime")["changed"]


@pytest.mark.extended
def test_a_boot_restores_an_unconfirmed_file(plain):
    hold = f"while grep -q nvidia {CONFIG}; do touch /run/waiting; sleep 0.1; done"
    plain.node.write(OVERRIDE, f"[Service]\nExecStartPre=/bin/sh -c '{hold}'\n")
    plain.node.run("systemctl daemon-reload")
    plain.in_background("docker_runtime")
    plain.node.run("until test -e /run/waiting; do sleep 0.1; done", timeout=60)
    plain.node.run("systemctl kill --signal=STOP gpu-node-docker-change")
    plain.node.power_cycle()
    assert plain.node.read(CONFIG).decode() == THEIRS
    assert "nvidia" not in runtimes_of(plain.node)


@pytest.mark.extended
def test_docker_20_gets_its_runtimes_by_a_reload_and_gpus_by_a_restart_with_consent():
    modules = prepare("engines-12", "debian12-engines", "t4")
    with modules.node as node:
        node.write("/etc/containerd/config.toml", 'disabled_plugins = ["cri"]\n')
        node.run("systemctl restart containerd docker; docker run --detach busybox /bin/sleep 900")
        start = modules.start_of("docker")
        assert (
            "checked on the host; and through podman --device."
            in plays.play(node, nvidia_runtime_manage=["podman"]).text
        )
        assert plays.play(node).changed == 0 and node.read(CONFIG).decode() == THEIRS
        plays.play(node, nvidia_runtime_manage=[])
        result = modules.succeeds("gpu_verify")
        assert result["path"] == "runtime"
        assert through(result)["docker"] == (["docker --runtime nvidia-cdi"], "proved")
        assert through(result)["podman"] == (["podman --device"], "proved")
        assert NO_GPUS in result["warned"]
        assert doctor(node)["docker-gpus-unavailable"]["severity"] == "error"
        assert "restart before --gpus works, which would stop 1" in modules.fails("docker_runtime")
        assert not modules.succeeds("docker_runtime", required=False)["changed"]
        assert modules.start_of("docker") == start
        run = plays.play(node, gpu_allow_disruption=True)
        assert "docker --runtime nvidia-cdi, docker --gpus" in run.text and NO_GPUS not in run.text
        assert node.run("docker run --rm --gpus all busybox /bin/ls /dev/nvidia0").stdout == "/dev/nvidia0\n"
        assert not modules.succeeds("docker_runtime")["changed"]
        # This dockerd cannot validate, and only logs a reload that fails.
        node.write(CONFIG, text := node.read(CONFIG).decode().replace("log-level", "no-such-key"))
        assert "previous config is back in place" in modules.fails("docker_runtime", default_runtime="nvidia")
        assert node.read(CONFIG).decode() == text
