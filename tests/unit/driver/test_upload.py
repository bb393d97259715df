"""How the action plugin finds and describes a file on the controller. The lab's test_upload.py installs one."""

import contextlib
import hashlib
import json
import sys

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import installed
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.file import delivery, software
from harness import COLLECTIONS
from harness.simulation import Simulation

CONTENT = b"#!/bin/sh\ntargetdir=NVIDIA-Linux-x86_64-580.65.06\n"
OPTIONS = {"src": "the driver.run", "remote_src": "no", "checksum": hashlib.sha256(CONTENT).hexdigest()}
CASES = [
    ({}, {}, "Cannot install the driver.run: it is the data center driver 580.65.06"),
    ({"checksum": "0" * 64}, {}, "The checksum of the driver.run is"),
    ({"src": "gone.run"}, {}, "gone.run is not on the controller"),
    ({"remote_src": True}, {}, "must be a URL or an absolute path"),
    ({"remote_src": "maybe"}, {}, "remote_src must be true or false"),
    ({}, {"async": 60, "check_mode": False}, "An async task cannot upload"),
]


def test_a_file_beside_the_playbook_is_judged_and_each_mistake_is_named():
    tasks = [
        {"gpunode.provision.vgpu_manager": {**OPTIONS, "after_switch": True, **options}, "ignore_errors": True, **more}
        for options, more, _message in CASES
    ]
    with Simulation("ubuntu-t4", own_processes=True) as node:
        node.run("mkdir -p /run/systemd/system")
        (node.folder / "the driver.run").write_bytes(CONTENT)
        play = {"hosts": "localhost", "gather_facts": False, "check_mode": True, "tasks": tasks}
        (node.folder / "play.yml").write_text(json.dumps([play]))
        settings = f"ANSIBLE_COLLECTIONS_PATH={COLLECTIONS} ANSIBLE_REMOTE_TMP={node.folder}/remote"
        printed = node.run(f"{settings} {sys.executable} -m ansible.cli.playbook {node.folder}/play.yml").stdout
        assert not list((node.folder / "remote").iterdir())
    failures = [line for line in printed.splitlines() if line.startswith("fatal:")]
    assert [message for (*_given, message), line in zip(CASES, failures, strict=True) if message not in line] == []


def test_a_fetched_file_does_not_stay_if_any_later_check_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FOLDER", str(tmp_path))
    monkeypatch.setattr(software.lock, "node_lock", contextlib.nullcontext)
    (tmp_path / "given").write_bytes(CONTENT)
    values = {**OPTIONS, "src": str(tmp_path / "given"), "remote_src": True}
    request = software.Request.of(
        installed.MANAGER, {**values, "allow_reboot": False, "allow_disruption": False}, False
    )

    def fetch_and_refuse():
        request.delivery.fetch()
        assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.download")] == [0o600]
        raise Refused("No repository offers its fabric manager.")

    with pytest.raises(Refused):
        software.converge(request, fetch_and_refuse)
    assert [path.name for path in tmp_path.iterdir()] == ["given"]
