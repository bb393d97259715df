"""What the lab finds missing on a new machine."""

from lab import machine


def test_a_docker_client_does_not_pass_for_the_daemon(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "SEARCH_PATH", str(tmp_path))
    (tmp_path / "docker").touch(0o755)
    assert machine.missing(["docker.io"]) == ["docker.io"]
    (tmp_path / "dockerd").touch(0o755)
    assert machine.missing(["docker.io"]) == []
