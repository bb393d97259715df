"""Observations that the steps of a plan share."""

from ansible_collections.gpunode.provision.plugins.module_utils._core import once
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import lock


def test_an_observation_is_shared_only_within_a_plan_and_until_another_writer_was_waited_for(monkeypatch, tmp_path):
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "lock"))
    node = ["first"]
    observe = once.observed(lambda: list(node))
    with once.sharing():
        observe().append("a caller's own")
        node[:] = ["second"]
        assert observe() == ["first"]
        with lock.node_lock():
            assert observe() == ["second"]
    node[:] = ["third"]
    assert observe() == ["third"]
