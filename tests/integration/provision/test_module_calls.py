"""Modules work however Ansible calls them, leave nothing on the node, and log no secret."""

import json

import pytest
from harness import checks, plays

AWKWARD = '/tmp/\'"""\\ é\U0001f600 <<ANSIBLE_VERSION>> <<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>> syslog.LOG_USER\\'


def results(node, tmp_path, tasks):
    """Each task's result, failed or not."""
    named = [{**task, "register": f"r{number}", "ignore_errors": True} for number, task in enumerate(tasks)]
    content = "{{ [" + ", ".join(task["register"] for task in named) + "] | to_json }}"
    save = {"copy": {"content": content, "dest": str(tmp_path / "out")}, "delegate_to": "localhost", "become": False}
    play = {"hosts": "all", "gather_facts": False, "become": True, "tasks": [*named, save]}
    (tmp_path / "play.yml").write_text(json.dumps([play], ensure_ascii=False))
    plays.play(node, playbook=tmp_path / "play.yml")
    return json.loads((tmp_path / "out").read_text())


def test_bad_arguments_are_named_and_a_check_writes_nothing(provisioned, tmp_path):
    tasks = [
        {"gpunode.provision.gpu_facts": {"timeout": "soon"}},
        {"gpunode.provision.gpu_facts": {"timeuot": 1}},
        {"gpunode.provision._gpu_node": {"driver_root": AWKWARD}},
        {"gpunode.provision.cdi_spec": {"path": "/tmp/new.yaml"}, "check_mode": True, "diff": True},
    ]
    found = results(provisioned, tmp_path, tasks)
    assert [each["failed"] for each in found] == [True, True, True, False]
    assert "timeout" in found[0]["msg"] and "timeuot" in found[1]["msg"] and AWKWARD in found[2]["msg"]
    assert provisioned.run("test -e /tmp/new.yaml", check=False).returncode


def test_every_way_of_calling_gives_the_facts_and_leaves_no_file(provisioned, tmp_path):
    ways = [{}, {"async": 60, "poll": 1}, {"become": False}, {"vars": {"ansible_pipelining": False}}]
    found = results(provisioned, tmp_path, [{"gpunode.provision.gpu_facts": {}, **way} for way in ways])
    assert [len(each["ansible_facts"]["gpu"]["devices"]) for each in found] == [8] * len(ways)
    left = "find /home/*/.ansible/tmp /tmp -name 'AnsiballZ_*' -o -name '*.zip'"
    checks.eventually(lambda: not provisioned.run(left).stdout, 15)


@pytest.mark.parametrize(
    "task",
    [
        {"gpunode.provision.gpu_facts": {"driver_root": "/hunter2"}, "no_log": True},
        {"gpunode.provision.gpu_toolkit": {"proxy": "ftp://me:hunter2@proxy.invalid"}, "check_mode": True},
    ],
    ids=["task", "option"],
)
def test_secrets_stay_out_of_the_journal(provisioned, tmp_path, task):
    results(provisioned, tmp_path, [{"gpunode.provision.cdi_info": {"spec_dirs": ["/plain"]}}, task])
    journal = provisioned.run("journalctl --sync; journalctl -o short").stdout
    assert "ansible-gpunode.provision.cdi_info" in journal and "/plain" in journal
    assert "hunter2" not in journal
