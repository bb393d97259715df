"""On SIGHUP, Docker 29.7 tells systemd that it is reloading, and its unit has that state until it is done."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction import steps


def reload_through(monkeypatch, *states):
    """Check the health of a unit that goes through these states and invocations."""
    shown = ({"ActiveState": state, "InvocationID": invocation} for state, invocation in states)
    monkeypatch.setattr(systemd, "show", lambda units, *_names: {units[0]: next(shown)})
    monkeypatch.setattr(steps, "SETTLE_SECONDS", 0)
    steps._check_health(SimpleNamespace(unit="docker.service", LABEL="Docker", check_health=lambda alive: alive()))
    return list(shown)


@pytest.mark.parametrize("states", [("reloading", "active", "active"), ("active", "reloading", "active")])
def test_a_reloading_daemon_is_alive(monkeypatch, states):
    assert reload_through(monkeypatch, *((state, "a") for state in states)) == []


@pytest.mark.parametrize("then", [("failed", "a"), ("active", "b")])
def test_a_daemon_that_dies_of_its_reload_is_not(monkeypatch, then):
    with pytest.raises(GpuError, match="it stopped again"):
        reload_through(monkeypatch, ("reloading", "a"), then)


def test_a_dependent_unit_that_is_reloading_counts_as_running(monkeypatch):
    units = {
        "containerd.service": {"ActiveState": "active", "RequiredBy": "docker.service"},
        "docker.service": {"ActiveState": "reloading"},
    }
    monkeypatch.setattr(
        systemd, "show", lambda names, *keys: {name: {key: units[name].get(key, "") for key in keys} for name in names}
    )
    assert service.followers("containerd.service") == ["docker.service"]
