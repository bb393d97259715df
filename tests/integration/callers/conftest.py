import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import COLLECTIONS, ROOT
from integration.provision.conftest import bare, ready

__all__ = ["bare", "ready"]


@pytest.fixture
def shell(tmp_path):
    """Runs commands in `tmp_path` as a user would: with Ansible on PATH and the collection installed."""
    environment = {
        **{key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "PYTHON"))},
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "LC_ALL": "C.UTF-8",
    }

    def run(script, check=True, **variables):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        argv = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(
            argv, cwd=tmp_path, env={**environment, **variables}, text=True, timeout=900, check=False, **streams
        )
        assert not check or done.returncode == 0, done.stdout
        return done

    return run


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    argv = [Path(sys.executable).with_name("ansible-galaxy"), "collection", "build", f"--output-path={folder}", ROOT]
    subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return next(folder.iterdir())
