"""k3s_runtime against a stand-in for K3s and RKE2, which starts the real containerd on what it generates."""

import os

import pytest
from harness import plays
from integration.containerd.rig import BINARIES, PLATFORMS
from integration.runtimes import rancher
from integration.runtimes.rancher import Rancher
from lab import Node

K3S = "/var/lib/rancher/k3s/agent/etc/containerd"
WRAPPER = BINARIES["nvidia-cdi"]
ANNOTATED = [
    {"name": "nvidia", "binary": BINARIES["nvidia"]},
    {"name": "nvidia-cdi", "binary": WRAPPER, "container_annotations": ["cdi.k8s.io/*"]},
]
THEIRS = '{{- template "base" . }}\n# mine\n[debug]\nlevel = "info" # hunter2'


def rig_of(release):
    with Node.create(f"k3s-{release}-{os.getpid()}", platform=PLATFORMS[release], hardware="none") as node:
        yield Rancher(node, release)


@pytest.fixture(scope="module")
def new():
    yield from rig_of("2.1")


@pytest.fixture(scope="module")
def old():
    yield from rig_of("1.7")


def settles(rig, **arguments):
    """A run that check mode foretells, and after which another changes nothing."""
    before = rig.files(), rig.pid()
    foretold = rig.succeeds(check_mode=True, **arguments)
    assert (rig.files(), rig.pid()) == before
    result = rig.succeeds(**arguments)
    assert result["changes"] == foretold["changes"]
    after = rig.files(), rig.pid()
    assert not rig.succeeds(**arguments)["changed"]
    assert (rig.files(), rig.pid()) == after
    return result


def test_a_server_needs_only_a_restart_and_consent_to_it(new):
    new.node.run(f"mv {WRAPPER} /opt/wrapper")
    new.become("k3s", "server")
    new.node.run(f"mv /opt/wrapper {WRAPPER}")
    assert "interrupt this node's control plane" in new.refuses()
    assert plays.module(new.node, "gpu_facts")["ansible_facts"]["gpu"]["control_plane"]
    assert new.succeeds(restart=False)["restart_required"]
    result = settles(new, allow_disruption=True)
    assert (result["changes"], result["method"]) == (["restart k3s.service"], "detection")
    assert WRAPPER in new.daemon_log()
    assert new.files() == ""


@pytest.mark.extended
def test_a_drop_in_is_used_where_the_base_imports_one_in_a_data_folder_from_the_config(new):
    new.become("k3s", "agent", imports=True, files={"/etc/rancher/k3s/config.yaml": "data-dir: /srv/data\n"})
    assert plays.module(new.node, "containerd_runtime", required=False)["runtimes"] == ["containerd", "k3s"]
    drop_in = "/srv/data/agent/etc/containerd/config-v3.toml.d/zz-gpu-node.toml"
    result = settles(new, handlers=ANNOTATED, default_handler="nvidia")
    assert result["changes"] == [f"write {drop_in}", "restart k3s-agent.service"]
    assert "cdi.k8s.io/*" in new.daemon_log()
    assert not new.succeeds()["changed"], "unset means unmanaged"
    settles(new, state="absent")
    assert "cdi.k8s.io/*" not in new.daemon_log()
    assert new.node.run("ls /srv/data/agent/etc/containerd").stdout == "config.toml\n"


@pytest.mark.extended
def test_a_users_template_is_kept_and_still_loads_once_the_base_has_imports(new):
    new.become("k3s", "agent", files={f"{K3S}/config-v3.toml.tmpl": THEIRS})
    result = settles(new, handlers=ANNOTATED)
    assert "hunter2" not in str(result)
    assert "cdi.k8s.io/*" in new.daemon_log()
    new.release_has(imports=True, detects=list(BINARIES))
    new.node.run("systemctl restart k3s-agent")
    assert "cdi.k8s.io/*" in new.daemon_log()
    assert not new.succeeds(handlers=ANNOTATED)["restarted"]
    new.succeeds(state="absent")
    assert new.text(f"{K3S}/config-v3.toml.tmpl") == THEIRS


@pytest.mark.extended
@pytest.mark.parametrize("deferred", [False, True])
def test_a_service_that_does_not_come_back_gets_its_files_back(new, deferred):
    new.become("rke2", "agent")
    check = "[Service]\nExecStartPre=/bin/sh -c '! ls /var/lib/rancher/rke2/agent/etc/containerd/*.tmpl'\n"
    new.node.write("/run/systemd/system/rke2-agent.service.d/test.conf", check)
    new.node.run("systemctl daemon-reload")
    if deferred:
        assert new.succeeds(handlers=ANNOTATED, restart=False)["restart_required"]
    result = new.module(handlers=ANNOTATED)
    new.node.run("rm -r /run/systemd/system/rke2-agent.service.d")
    assert "The previous config is back in place, and RKE2 is running" in result["msg"]
    assert "/var/lib/rancher" not in "".join(line for line in new.files().splitlines() if line.startswith("==>"))


@pytest.mark.extended
def test_a_stopped_service_stays_stopped_and_starts_with_the_settings(new):
    new.become("rke2", "server", flags="--data-dir=/srv/data")
    new.node.run("systemctl stop rke2-server; rm -f /run/k3s/containerd/containerd.sock")
    result = settles(new, handlers=ANNOTATED)
    assert (result["restart_required"], new.pid()) == (False, 0)
    new.node.run("systemctl start rke2-server")
    assert "cdi.k8s.io/*" in new.daemon_log()


@pytest.mark.extended
def test_a_path_without_the_wrapper_gets_a_template_that_gives_way_to_detection(old):
    old.become("rke2", "agent", files={"/etc/default/rke2-agent": "PATH=/usr/bin:/usr/sbin\n"})
    result = settles(old)
    assert result["method"] == "template"
    assert "CDI stays off" in str(result["warnings"])
    assert WRAPPER in old.daemon_log()
    old.node.run("rm /etc/default/rke2-agent; systemctl restart rke2-agent")
    assert WRAPPER in old.daemon_log()
    assert not old.succeeds()["restarted"]
    old.succeeds(state="absent")
    assert old.files() == ""


@pytest.mark.extended
def test_containerd_1_gets_cdi_from_a_copy_that_follows_the_services_settings(old):
    old.become("k3s", "agent")
    assert "copy_cri_table=true" in old.refuses(handlers=ANNOTATED)
    settles(old, handlers=ANNOTATED, copy_cri_table=True)
    for setting in ("EnableCDI:true", "cdi.k8s.io/*", "rancher/mirrored-pause:3.6"):
        assert setting in old.daemon_log()
    old.node.write("/etc/rancher/k3s/config.yaml", "pause-image: example/pause:9\n")
    old.node.run("systemctl restart k3s-agent")
    assert old.succeeds()["restarted"]
    assert "example/pause:9" in old.daemon_log() and "EnableCDI:true" in old.daemon_log()
    settles(old, state="absent")
    assert old.files() == ""


@pytest.mark.extended
def test_site_proves_the_gpu_through_the_containerd_of_k3s():
    with Node.create(f"k3s-site-{os.getpid()}", "ubuntu2404", "t4") as node:
        rancher.install(node, "k3s", "server", "k3s.service")
        unasked = plays.play(node, check=False)
        assert unasked.code and "gpu_allow_disruption" in unasked.text and "kubelet runs its pods" in unasked.text
        assert node.run("test -e /etc/gpu-node", check=False).returncode
        assert "on the host only" in plays.play(node, nvidia_runtime_manage="none").text
        assert "on the host only" in plays.module(node, "gpu_verify")["msg"]
        assert "K3s cannot be verified" in plays.module(node, "gpu_verify", runtimes=[])["msg"]
        run = plays.play(node, gpu_allow_disruption=True, nvidia_runtime_manage=[])
        assert "1 proved" in run.text
        assert "through containerd's handlers" in run.text
        assert node.gpus[0]["uuid"] in node.cuda_contexts()
        node.reboot()
        assert plays.play(node).changed == 0
        node.run("systemctl stop k3s")
        assert "K3s is installed but not running" in plays.module(node, "gpu_verify")["msg"]
