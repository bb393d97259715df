"""Advice to drain is for nodes that a scheduler can drain."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands, consent


@pytest.mark.parametrize(
    ("program", "words"),
    [("kubelet", "drain the node"), ("slurmd", "drain the node"), ("dockerd", "stop the node's jobs")],
)
def test_the_advice_fits_the_node(monkeypatch, tmp_path, program, words):
    monkeypatch.setattr(consent, "KUBELET_ROOT", str(tmp_path))
    monkeypatch.setattr(commands, "which", lambda name: name if name == program else None)
    assert consent.disruption_advice().lower().startswith(words)
    assert words in consent.before_restart()
    (tmp_path / "pods").mkdir()
    assert consent.disruption_advice().startswith("Drain the node")
