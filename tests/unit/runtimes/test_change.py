"""Recovery from an open journal."""

import base64
import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._node import cli
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import lock, state, systemd


@pytest.fixture(autouse=True)
def folders(monkeypatch, tmp_path):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(systemd, "UNIT_FOLDER", str(tmp_path))
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "run/lock"))


def test_a_journal_of_the_first_release_is_recovered_along_with_a_half_written_file(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("new")
    (tmp_path / files.temporary_name(str(config))).write_text("ne")
    old, new = (base64.b64encode(text).decode() for text in (b"old", b"new"))
    released = {
        "format": 1,
        "executable": "/usr/bin/containerd",
        "config_path": str(config),
        "digest": "0" * 64,
        "changes": [{"path": str(config), "old": old, "new": new, "fallback": old, "mode": 420}],
        "folders": [],
        "unit": "containerd.service",
        "restart": True,
        "invocation": "0" * 32,
        "followers": [],
        "address": "/run/containerd/containerd.sock",
        "expected": {"handlers": ["nvidia"], "keys": [], "values": {}},
    }
    (tmp_path / "containerd-change.json").write_text(json.dumps(released))
    (tmp_path / "gpu-node-containerd-restore.service").touch()
    assert cli.main(["containerd-restore", "--boot"]) == 0
    assert config.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.toml", "run"]
