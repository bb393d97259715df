"""How the action plugin finds and describes a file on the controller. The lab's test_upload.py installs one."""

import hashlib
import json
import sys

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
