"""What Ansible's users expect of site and the roles: tags, results and handlers."""

import json

import pytest
from harness import ROOT, checks, plays
from harness.upgrades import DEFAULT

SLURMD = "[Service]\nExecStart=/bin/sleep 3600\n"


def test_tags_take_only_their_steps_and_results_are_there_even_without_work(bare, tmp_path):
    node = bare()
    run = plays.play(node, "--tags", "driver")
    assert f": not verified GPUs 1x Tesla T4 Driver {DEFAULT} open Toolkit none" in run.summary, run
    assert node.run("test -d /sys/module/nvidia && ! command -v nvidia-ctk gpu-node", check=False).returncode == 0

    names = ("driver", "toolkit", "cdi", "runtime", "mig", "verify")
    results = "{{ {" + ", ".join(f"'{name}': nvidia_{name}_result" for name in names) + "} | to_json }}"
    save = {"copy": {"content": results, "dest": str(tmp_path / "results")}, "delegate_to": "localhost"}
    book = [{"import_playbook": "gpunode.provision.site"}, {"hosts": "all", "gather_facts": False, "tasks": [save]}]
    (tmp_path / "play.yml").write_text(json.dumps(book))
    run = plays.play(node, playbook=tmp_path / "play.yml")
    assert "Install, pin and load the driver" not in run.text and ": ready " in run.summary, run
    found = json.loads((tmp_path / "results").read_text())
    assert [name for name in names if found[name]["changed"]] == ["toolkit", "cdi", "runtime"]
    assert (found["driver"]["version"], found["driver"]["changes"]) == (DEFAULT, [])
    assert "restart containerd.service" in found["runtime"]["changes"] and len(found["verify"]["gpus"]) == 1


@pytest.mark.extended
def test_the_example_play_restarts_slurmd_only_when_the_driver_changed(bare):
    node = bare()
    node.write("/etc/systemd/system/slurmd.service", SLURMD)
    node.run("systemctl daemon-reload; systemctl start slurmd")

    def restarts(**variables):
        before = node.run("systemctl show -P MainPID slurmd").stdout
        run = plays.play(node, playbook=ROOT / "examples/plays/roles.yml", **variables)
        assert "1 proved" in run.text and f"Driver {DEFAULT}" in run.text and run.changed
        return node.run("systemctl show -P MainPID slurmd").stdout != before

    assert restarts()
    assert not restarts(nvidia_driver_pin=False)


@pytest.mark.extended
def test_a_later_step_is_planned_before_an_earlier_one_changes_the_node(bare):
    node = bare()
    before = checks.fingerprint(node)
    run = plays.play(node, check=False, nvidia_verify_handlers="absent")
    assert run.code and "containerd will have only" in run.summary, run
    assert checks.fingerprint(node) ^ before == set()
