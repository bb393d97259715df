"""A driver's file on the controller reaches only a node that is about to install it."""

import json

import pytest
from harness import plays
from integration.partitions.guest_driver import checksum
from lab import Node
from lab.packages.vgpu import RUNFILE, VERSION

pytestmark = pytest.mark.extended

FILES = "find /etc /var/lib /var/cache /opt /tmp /home /root -type f -printf '%p %T@\\n' | grep -v /lab/ | sort"


def test_the_manager_is_judged_first_uploaded_once_and_installed_across_a_reboot(tmp_path):
    file = tmp_path / "the manager.run"
    task = {"include_role": {"name": "gpunode.provision.nvidia_vgpu", "tasks_from": "manager"}}
    play = {"hosts": "all", "become": True, "gather_facts": False, "tasks": [task]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    with Node.create("upload", "debian12", "a100") as node:

        def run(content, *options, is_there=True, **variables):
            """Return the run, and how often it uploaded the whole file."""
            if is_there:
                file.write_bytes(content)
            given = {"nvidia_vgpu_manager_src": file.name, "nvidia_vgpu_manager_checksum": checksum(content)}
            done = plays.play(node, "-vvv", *options, playbook=tmp_path / "play.yml", check=False, **given, **variables)
            return done, sum(" PUT " in line and ".upload" in line for line in done.output.splitlines())

        manager, before = node.read(RUNFILE), node.run(FILES).stdout
        refused, uploads = run(b"#!/bin/sh\ntargetdir=NVIDIA-Linux-x86_64-580.65.06\n")
        assert "Cannot install the manager.run: it is the data center" in refused.text and not uploads, refused.output
        checked, uploads = run(manager, "--check")
        assert f"install the vGPU manager {VERSION}" in checked.text and not uploads, checked.output
        assert node.run(FILES).stdout == before

        node.configure(nouveau="in-use")
        installed, uploads = run(manager, gpu_allow_reboot=True)
        assert (installed.code, uploads) == (0, 1), installed.output
        node.run("systemctl is-active nvidia-vgpu-mgr")
        assert node.run("find /home /root /var/lib -name '*.upload' -o -name '*.download'").stdout == ""

        file.unlink()
        again, uploads = run(manager, is_there=False)
        assert (again.code, again.changed, uploads) == (0, 0, 0)
