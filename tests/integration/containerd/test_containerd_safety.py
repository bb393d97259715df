"""What happens around the edit: restarts, rollbacks, interruptions, other owners and secrets."""

import base64
import json

import pytest
from integration.containerd.rig import BINARIES, CONFIG, DROP_IN, OVERRIDE


def on(*releases):
    return pytest.mark.parametrize("rig", releases, indirect=True)


CHANGE_UNIT = "gpu-node-containerd-change.service"
BOOT_UNIT = "gpu-node-containerd-restore.service"
HAS_HANDLERS = "grep -rqs nvidia /etc/containerd"
FAILS_WITH_HANDLERS = f"[Service]\nExecStartPre=/bin/sh -c '! {HAS_HANDLERS}'\n"
WAITS_WITH_HANDLERS = (
    f"[Service]\nExecStartPre=/bin/sh -c 'while {HAS_HANDLERS} && ! test -e /run/go; do touch /run/waiting; sleep 0.1; "
    "done'\n"
)
PASSWORD = "not-a-secret"


@pytest.fixture(autouse=True)
def clean_node(rig):
    rig.install("mirrors-auth")
    yield
    rig.node.run(
        "if systemctl is-active containerd; then ctr tasks rm -f sleeper; ctr containers rm sleeper; fi;"
        "systemctl stop docker etcd containerd;"
        f"rm -f {OVERRIDE} /etc/systemd/system/{{docker,etcd}}.service /usr/local/bin/{{dockerd,kubelet}};"
        "rm -rf /run/go /run/waiting /var/lib/rancher /opt/site; systemctl enable containerd; systemctl daemon-reload"
    )


def start_container(rig, namespace="default"):
    """Returns a command that succeeds while the container's process lives."""
    rig.node.run(
        "mkdir -p /opt/rootfs/bin && cp -n /usr/bin/busybox /opt/rootfs/bin/;"
        f"ctr -n {namespace} run --detach --null-io --rootfs /opt/rootfs sleeper /bin/busybox sleep 600"
    )
    pid = rig.node.run(f"ctr -n {namespace} tasks ls").stdout.split()[4]
    return f"grep -q 'State:.S' /proc/{pid}/status"


def start_follower(rig, name):
    unit = "[Unit]\nRequires=containerd.service\nAfter=containerd.service\n[Service]\nExecStart=/bin/sleep 600\n"
    rig.node.write(f"/etc/systemd/system/{name}.service", unit)
    rig.node.run(f"systemctl daemon-reload && systemctl start {name}")


def begin_and_hold(rig):
    """Start the module as the unit `caller`, and return once its restart of containerd is under way."""
    rig.override_unit(WAITS_WITH_HANDLERS)
    before = rig.contents()
    rig.node.run(f"systemd-run --collect --unit=caller {rig.command()}")
    rig.wait_for("test -e /run/waiting")
    return before


def append(rig, text, path=CONFIG):
    rig.node.write(path, rig.text(path) + text)


def config_files(contents):
    return {path: facts for path, facts in contents.items() if not path.startswith("/tmp/")}


@pytest.mark.extended
@on("1.7")
def test_through_ansible_check_mode_changes_nothing_and_no_output_has_the_password(rig, tmp_path):
    before = rig.snapshot(), rig.pid()
    predicted = rig.ansible(tmp_path, "--check", "--diff")
    assert (rig.snapshot(), rig.pid()) == before
    applied = rig.ansible(tmp_path, "--diff", "-vvv")
    for output in (predicted, applied):
        assert "CHANGED" in output
        assert f'+  BinaryName = "{BINARIES["nvidia"]}"' in output
        assert PASSWORD not in output
    assert BINARIES["nvidia-cdi"] in rig.daemon_log()
    assert '"changed": false' in rig.ansible(tmp_path)
    stored = {path: facts[1] for path, facts in rig.snapshot().items() if "gpu-node" in path}
    assert stored == {"/etc/gpu-node/containerd.json": "0o100600"}
    assert PASSWORD not in rig.node.run(f"journalctl --all -u {CHANGE_UNIT}").stdout


@pytest.mark.extended
@on("1.7")
def test_an_error_of_containerd_does_not_quote_the_value(rig):
    rig.node.write(CONFIG, f'version = 2\noom_score = "{PASSWORD}"\n')
    assert PASSWORD in rig.node.run("containerd config dump", check=False).stderr
    message = rig.refuses()
    assert "containerd does not accept" in message
    assert PASSWORD not in message


@pytest.mark.extended
@on("1.7")
def test_a_missing_binary_passes_a_check_and_is_refused_otherwise(rig):
    handlers = [{"name": "nvidia", "binary": "/opt/missing"}]
    before = rig.snapshot()
    assert rig.succeeds(check_mode=True, handlers=handlers)["changed"]
    assert "/opt/missing, is missing" in rig.module(handlers=handlers)["msg"]
    assert rig.snapshot() == before


@pytest.mark.covers("rule 3")
@on("1.7", "2.1")
def test_the_old_config_comes_back_when_containerd_does_not(rig):
    rig.override_unit(FAILS_WITH_HANDLERS)
    start_follower(rig, "docker")
    before = rig.contents()
    message = rig.module()["msg"]
    assert "did not come back" in message
    assert "previous config is back in place, and containerd is running" in message
    assert rig.contents() == before
    assert "nvidia" not in rig.daemon_log()
    rig.wait_for("systemctl is-active docker")


@pytest.mark.extended
@on("1.7")
def test_a_daemon_that_comes_back_without_the_handlers_is_a_failure(rig):
    rig.node.write("/opt/site/other.toml", "version = 2\n")
    rig.override_unit("[Service]\nExecStart=\nExecStart=/usr/bin/containerd --config /opt/site/other.toml\n")
    before = rig.contents()
    assert "does not report the new settings" in rig.module()["msg"]
    assert rig.contents() == before


@pytest.mark.extended
@on("1.7")
def test_a_deferred_restart_that_fails_restores_what_the_daemon_ran_with(rig):
    rig.override_unit(FAILS_WITH_HANDLERS)
    before = rig.text()
    rig.succeeds(restart=False)
    assert "containerd is running" in rig.module()["msg"]
    assert rig.text() == before


@pytest.mark.extended
@on("1.7")
def test_the_change_outlives_its_caller(rig):
    begin_and_hold(rig)
    rig.node.run("systemctl kill --signal=KILL caller; touch /run/go")
    rig.wait_for(f"! systemctl is-active {CHANGE_UNIT}")
    assert BINARIES["nvidia"] in rig.daemon_log()
    assert not rig.succeeds()["changed"]


@pytest.mark.covers("rule 4")
@on("1.7")
def test_a_killed_worker_rolls_back(rig):
    before = begin_and_hold(rig)
    rig.node.run(f"systemctl kill --signal=KILL --kill-whom=main {CHANGE_UNIT}")
    rig.wait_for("! systemctl is-active caller")
    assert rig.contents() == before
    assert "nvidia" not in rig.daemon_log()


@pytest.mark.extended
@on("1.7", "2.1")
def test_a_boot_restores_an_unconfirmed_config_before_containerd_starts(rig):
    before = begin_and_hold(rig)
    rig.node.power_cycle()
    assert config_files(rig.contents()) == config_files(before)
    assert rig.node.run("test -e /run/waiting", check=False).returncode == 1
    assert "nvidia" not in rig.daemon_log()


@pytest.mark.extended
@on("1.7")
def test_a_rerun_recovers_where_the_boot_unit_did_not_run(rig):
    begin_and_hold(rig)
    rig.node.run(f"rm {OVERRIDE} /etc/systemd/system/multi-user.target.wants/{BOOT_UNIT}")
    # A node's processes do not die at once: the worker could see systemd go, and roll back.
    rig.node.run(f"systemctl kill --signal=STOP {CHANGE_UNIT}")
    rig.node.power_cycle()
    assert "never confirmed" in rig.succeeds(check_mode=True)["changes"][0]
    changes = rig.succeeds()["changes"]
    assert "never confirmed" in changes[0]
    assert changes[1:] == [f"write {CONFIG}", "restart containerd.service"]
    assert [path for path in rig.snapshot() if "gpu-node" in path] == ["/etc/gpu-node/containerd.json"]


@pytest.mark.extended
@on("1.7")
def test_two_callers_at_once_make_one_change(rig):
    command = rig.command()
    output = rig.node.run(f"{command} > /run/first & {command} > /run/second; wait; cat /run/first /run/second").stdout
    results = [json.loads(line) for line in output.splitlines() if line]
    assert sorted((result.get("failed", False), result["changed"]) for result in results) == [
        (False, False),
        (False, True),
    ]


@pytest.mark.extended
@on("1.7", "2.1")
def test_a_stale_daemon_is_restarted_without_a_write(rig):
    pid = rig.pid()
    deferred = rig.succeeds(restart=False)
    assert (deferred["changed"], deferred["restart_required"], rig.pid()) == (True, True, pid)
    again = rig.succeeds(restart=False)
    assert (again["changed"], again["restart_required"]) == (False, True)
    files = rig.snapshot()
    assert rig.succeeds()["changes"] == ["restart containerd.service"]
    assert rig.snapshot() == files
    assert BINARIES["nvidia"] in rig.daemon_log()


@pytest.mark.extended
@on("1.7")
def test_a_daemon_whose_cri_could_not_load_is_not_restarted(rig):
    rig.install("kind")
    rig.node.run("rm /etc/containerd/cri-base.json")
    assert "cri-base.json, does not exist" in rig.refuses()
    rig.node.run("systemctl restart containerd")
    assert "a restart would not help" in rig.refuses()


@pytest.mark.extended
@on("1.7")
def test_a_stopped_daemon_stays_stopped_and_its_unit_names_the_config(rig):
    rig.node.run("systemctl stop containerd")
    rig.node.write("/opt/site/my.toml", "version = 2\n")
    rig.override_unit(
        '[Service]\nEnvironment="ARGS=-c /opt/site/my.toml"\nExecStart=\nExecStart=/usr/bin/containerd $ARGS\n'
    )
    result = rig.succeeds()
    assert (result["config_path"], result["restarted"], rig.pid()) == ("/opt/site/my.toml", False, 0)
    rig.node.run("systemctl start containerd")
    assert BINARIES["nvidia"] in rig.daemon_log()
    assert not rig.succeeds()["changed"]


@on("1.7")
def test_a_running_container_survives_and_systemd_is_not_reloaded(rig):
    alive = start_container(rig)
    reloads = "journalctl --sync; journalctl _PID=1 | grep -ci reloading"
    before = rig.node.run(reloads, check=False).stdout
    assert rig.succeeds()["restarted"]
    assert rig.node.run(f"{alive} && ctr tasks ls").stdout.split()[-1] == "RUNNING"
    assert rig.node.run(reloads, check=False).stdout == before


@pytest.mark.covers("rule 2")
@on("1.7")
def test_a_kill_mode_that_stops_containers_needs_consent(rig):
    rig.override_unit("[Service]\nKillMode=mixed\n")
    start_container(rig)
    message = rig.refuses()
    assert "KillMode=mixed" in message
    assert "gpu_allow_disruption" in message
    assert rig.succeeds(allow_disruption=True)["restarted"]


@pytest.mark.extended
@on("1.7")
def test_units_that_restart_along_need_consent(rig):
    start_follower(rig, "docker")
    start_follower(rig, "etcd")
    start_container(rig, "moby")
    message = rig.refuses()
    rig.node.run("ctr -n moby tasks rm -f sleeper; ctr -n moby containers rm sleeper")
    assert "docker.service, which stops its containers" in message
    assert "control plane's etcd.service" in message


@pytest.mark.extended
@on("1.7")
def test_a_docker_only_node_is_left_alone_until_it_has_a_kubelet(rig):
    rig.install("containerd-io-default")
    rig.node.write("/usr/local/bin/dockerd", "#!/bin/sh\n", 0o755)
    before = rig.snapshot()
    result = rig.succeeds()
    assert (result["changed"], result["configured"], rig.snapshot()) == (False, False, before)
    assert "Docker-only" in result["reason"]
    rig.node.write("/usr/local/bin/kubelet", "#!/bin/sh\n", 0o755)
    assert "enable_cri" in rig.refuses()


@pytest.mark.extended
@on("1.7")
def test_the_containerd_of_k3s_is_not_the_nodes_own(rig):
    config = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
    rig.node.write(config, "version = 2\n")
    rig.node.run(f"systemctl disable --now containerd; systemd-run --collect --unit=k3s containerd -c {config}")
    try:
        assert "belongs to K3s" in rig.refuses()
        result = rig.succeeds(required=False)
        assert (result["changed"], result["configured"]) == (False, False)
        assert "K3s" in result["reason"]
    finally:
        rig.node.run("systemctl stop k3s")


@pytest.mark.extended
@on("1.7", "2.1")
def test_handlers_follow_the_cgroup_driver_even_as_the_default(rig):
    rig.node.run(f"chown 123 {CONFIG}; chmod 600 {CONFIG}")
    rig.succeeds(default_handler="nvidia", spec_dirs=["/opt/cdi"])
    assert (rig.cri()["containerd"]["default_runtime_name"], rig.cri()["cdi_spec_dirs"]) == ("nvidia", ["/opt/cdi"])
    assert rig.snapshot()[CONFIG][1:3] == ["0o100600", 123]
    assert rig.snapshot().get(DROP_IN, [None, "0o100600"])[1] == "0o100600"
    rig.node.run(f"sed -i '0,/SystemdCgroup = true/{{//d}}' {CONFIG}")
    assert rig.succeeds()["restarted"]
    assert not any(rig.handlers()[name]["options"].get("SystemdCgroup") for name in BINARIES)
    assert rig.cri()["containerd"]["default_runtime_name"] == "nvidia"


@on("1.7", "2.1")
def test_absent_keeps_later_edits_and_restarts(rig):
    before = rig.text()
    rig.succeeds(default_handler="nvidia")
    later = '\n# added later\n[metrics]\n  address = "127.0.0.1:1338"\n'
    append(rig, later)
    assert rig.succeeds(state="absent")["restarted"]
    assert rig.text() == before + later
    assert "nvidia" not in rig.daemon_log()
    assert [path for path in rig.snapshot() if "gpu-node" in path] == []
    assert not rig.succeeds(state="absent")["changed"]


@pytest.mark.extended
@on("1.7")
def test_observe_tells_the_files_from_the_daemon(rig):
    rig.succeeds(restart=False)
    rig.node.write("/opt/rig/bundle.zip", base64.b64decode(rig.bundle))
    script = (
        "import json\n"
        "from gpu_node._node.runtimes.containerd.effective import observe\n"
        "print(json.dumps(observe(), default=vars))\n"
    )
    seen = json.loads(rig.node.run("PYTHONPATH=/opt/rig/bundle.zip python3 -", input=script).stdout)
    assert (seen["running"], seen["cri_enabled"], seen["address"]) == (True, True, "/run/containerd/containerd.sock")
    assert seen["handlers"]["nvidia"]["binary"] == BINARIES["nvidia"]
    assert seen["handlers"]["nvidia"]["options"]["SystemdCgroup"] is True
    assert list(seen["live_handlers"]) == ["runc"]


@pytest.mark.extended
@on("2.1")
def test_the_drop_in_follows_a_new_config_version_and_a_lost_import(rig):
    rig.succeeds(restart=False)
    drop_in, record = rig.text(DROP_IN), rig.text("/etc/gpu-node/containerd.json")
    rig.install("kubespray")
    rig.node.write(DROP_IN, drop_in)
    rig.node.write("/etc/gpu-node/containerd.json", record)
    before = rig.text()
    assert rig.succeeds()["restarted"]
    assert rig.handlers()["nvidia"]["base_runtime_spec"] == "/etc/containerd/cri-base.json"
    rig.succeeds(state="absent")
    assert rig.text() == before
    assert DROP_IN not in rig.snapshot()


@pytest.mark.extended
@on("2.1")
def test_containerd_starts_without_the_drop_in_and_a_rerun_repairs_it(rig):
    rig.succeeds()
    rig.node.run(f"rm {DROP_IN}; systemctl restart containerd")
    assert rig.succeeds()["changes"] == [f"write {DROP_IN}", "restart containerd.service"]


@pytest.mark.extended
@on("1.7", "2.1")
def test_container_annotations_reach_the_daemon_and_pod_annotations_for_cdi_do_not(rig):
    runc = '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    rig.node.write(CONFIG, f'version = 2\n{runc}pod_annotations = ["*/*"]\ncontainer_annotations = ["a/*"]\n')
    assert "They were not copied" in str(rig.succeeds()["warnings"])
    handlers = [{"name": "nvidia-cdi", "binary": BINARIES["nvidia-cdi"], "container_annotations": ["cdi.k8s.io/*"]}]
    rig.succeeds(handlers=handlers, restart=False)
    assert rig.succeeds(handlers=handlers)["changes"] == ["restart containerd.service"]
    found = rig.handlers()["nvidia-cdi"]
    assert (found["container_annotations"], found["pod_annotations"]) == (["a/*", "cdi.k8s.io/*"], [])
    assert "cdi.k8s.io/*" in rig.daemon_log()
