"""Ansible's reboot on a lab node ends as it does on a real one."""

import json

import pytest
from harness import plays

pytestmark = pytest.mark.extended


def test_the_next_task_finds_a_system_that_has_started(bare, tmp_path):
    started = {"ansible.builtin.raw": "systemctl is-active basic.target"}
    play = {"hosts": "all", "gather_facts": False, "become": True, "tasks": [{"ansible.builtin.reboot": {}}, started]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    node = bare(hardware="none")
    node.run("sed -i 's/^mkdir -p .run.sshd$/&; sleep 3/' /usr/lib/lab/init")
    assert plays.play(node, playbook=tmp_path / "play.yml").changed == 2
