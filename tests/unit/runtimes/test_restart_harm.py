"""What a restart of containerd would stop, which decides whether it needs consent."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import processes, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import daemon

DOCKER = "docker.service"


@pytest.fixture
def harm(monkeypatch, tmp_path):
    """Return a function that gives the harm on a node with one container in each of these namespaces."""
    monkeypatch.setattr(commands, "search_path", lambda: str(tmp_path))

    def of_restart(namespaces, followers=(), *, kill_mode="process", ends_cri=False, live_restore=None):
        shims = [SimpleNamespace(argv=["containerd-shim-runc-v2", "-namespace", name]) for name in namespaces]
        monkeypatch.setattr(processes, "containers", lambda: shims)
        monkeypatch.setattr(systemd, "show", lambda *_arguments: {daemon.UNIT: {"KillMode": kill_mode}})
        if live_restore is not None:
            (tmp_path / "docker").write_text(f"#!/bin/sh\n{live_restore}\n")
            (tmp_path / "docker").chmod(0o755)
        return " ".join(daemon.harm_of_restart(daemon.UNIT, list(followers), ends_cri=ends_cri))

    return of_restart


@pytest.mark.parametrize("answer", ["echo false", "echo Cannot connect >&2; exit 1", None], ids=["off", "down", "none"])
def test_dockers_containers_count_as_stopped_unless_it_says_that_it_restores_them(harm, answer):
    assert "stops its containers" in harm(["moby"], [DOCKER], live_restore=answer)


def test_docker_with_live_restore_or_without_containers_may_follow(harm):
    assert not harm(["k8s.io"], [DOCKER], live_restore="echo false")
    assert not harm(["moby"], [DOCKER], live_restore="echo true")


def test_an_unknown_follower_counts_only_while_containers_run(harm):
    assert "restart nomad.service" in harm(["default"], ["nomad.service"])
    assert not harm([], ["nomad.service"])
    assert not harm(["k8s.io"], ["kubelet.service", "cri-docker.service"])


def test_the_control_plane_counts_even_with_no_container(harm):
    assert "control plane's etcd.service" in harm([], ["etcd.service"])


def test_a_unit_that_kills_its_whole_group_stops_every_container(harm):
    assert "stop 2 running" in harm(["k8s.io", "moby"], kill_mode="control-group")
    assert not harm([], kill_mode="control-group")


def test_cri_is_not_taken_from_running_pods(harm):
    assert "disable CRI" in harm(["k8s.io"], ends_cri=True)
    assert not harm(["moby"], ends_cri=True)
