"""The summary with which a playbook ends."""

import json
import random

import pytest
from ansible_collections.gpunode.provision.plugins.filter import _summary
from ansible_collections.gpunode.provision.plugins.module_utils._steps import runtimes
from ansible_collections.gpunode.provision.plugins.plugin_utils import _site
from ansible_collections.gpunode.provision.plugins.plugin_utils._summary import text
from ansible_collections.gpunode.provision.plugins.plugin_utils._summary.steps import listed
from harness import ROOT, plays

NODE = {"gpus": ["NVIDIA T4"] * 2, "partitions": [], "driver": "580.1 open", "toolkit": "1.20.2", "runtimes": []}
IDLE = {"changed": False, "changes": []}


def after_site(roll=(), driver="580.1 open", **more):
    steps = {"runtimes": {"changes": ["restart containerd.service"]}}
    return {
        "groups": {},
        "_gpu_taken": [],
        "_gpu_plan": {"tags": _site.TAGS, "node": {**NODE, "driver": driver}, "steps": steps},
        "_gpu_stages": {"install": [], "roll": roll, "cluster": False},
        **dict.fromkeys(("nvidia_driver_result", "nvidia_toolkit_result", "nvidia_runtime_result"), IDLE),
        "nvidia_verify_result": {"skipped": True} if roll else {"gpus": [], "msg": "GPUs: 2 proved."},
        **more,
    }


def failed(cause):
    return after_site(_gpu_failure={"cause": cause, "lost": False}, nvidia_verify_result={"failed": True, "msg": cause})


def summary(hostvars, left=None, whole=False):
    return _summary.summary(hostvars, hostvars, "site", hostvars if left is None else left, check=False, whole=whole)


def test_alike_nodes_are_one_group():
    assert summary({f"gpu-{number:03}": after_site() for number in range(1, 501)}) == [
        "gpu-[001:500] (500 nodes): ready",
        "  GPUs      2x NVIDIA T4",
        "  Driver    580.1 open",
        "  Toolkit   1.20.2",
        "  Runtimes  none",
        "  Changed   nothing",
        "  Verified  GPUs: 2 proved.",
        "500 nodes: 500 ready.",
    ]


def test_500_nodes_that_all_differ_fit_on_a_screen_with_every_verdict_counted():
    chooser = random.Random(16)
    kinds = [
        lambda n: failed(f"GPU {n} is gone."),
        lambda n: after_site(driver=f"{n}.1"),
        lambda _n: after_site(["runtimes"]),
    ]
    hostvars = {f"{chooser.getrandbits(32):x}.example.org": kinds[number % 3](number) for number in range(500)}
    lines = summary(hostvars)
    assert len(lines) <= 50 and max(map(len, lines)) <= 120
    assert lines[0].endswith(": failed") and lines[-1] == "500 nodes: 167 failed; 166 not reached; 167 ready."
    assert any(line.endswith(": ready") for line in lines)
    everything = "\n".join(summary(hostvars, whole=True))
    assert all(name in everything for name in hostvars)


@pytest.mark.parametrize(
    ("variables", "verdict", "fails", "says"),
    [
        (after_site(["runtimes"]), "not reached", True, "To do: restart containerd.service."),
        (failed('It broke.\nRun "this" \x1b[2J.'), "failed", True, 'Run "this"  [2J.'),
        (after_site(_gpu_failure={"cause": "No route.", "lost": True}), "unreachable", True, "No route."),
        ({}, "not planned", True, "--start-at-task"),
        (after_site(nvidia_verify_result={"skipped": True}), "not verified", False, "580.1"),
        (
            after_site(nvidia_driver_result={**IDLE, "pending": ["Upgrade."]}),
            "ready, with work pending",
            False,
            "Upgrade.",
        ),
        (after_site(nvidia_runtime_result={**IDLE, "notes": ["No runtime."]}), "ready", False, "No runtime."),
    ],
)
def test_only_a_verified_node_is_called_ready(variables, verdict, fails, says):
    lines = summary({"a": variables})
    assert lines[0] == f"a: {verdict}" and says in "\n".join(lines)
    assert _summary.verdict(variables, "site", False)["fails"] == fails


def test_a_host_that_ansible_dropped_is_never_called_ready():
    assert summary({"a": after_site()}, left=[])[0] == "a: failed"


def test_routine_steps_are_counted_and_restarts_are_named():
    steps = [*(f"write /etc/{number}" for number in range(20)), "restart containerd.service"]
    hostvars = {"a": after_site(nvidia_runtime_result={"changed": True, "changes": steps})}
    assert "  Changed   runtimes: restart containerd.service; and 20 smaller steps" in summary(hostvars)
    assert "/etc/19" in "".join(summary(hostvars, whole=True))


@pytest.mark.parametrize(
    ("hosts", "shown"),
    [
        ("a9 a10 a11 a13", "a[9:11], a13 (4 nodes)"),
        ("r1-n08.x r1-n09.x r1-n10.x r2-n11.x", "r1-n[08:10].x, r2-n11.x (4 nodes)"),
        ("10.0.0.2 10.0.0.1 db", "10.0.0.1, 10.0.0.2, db (3 nodes)"),
    ],
)
def test_names_are_ranges_as_in_an_inventory(hosts, shown):
    assert text.names(hosts.split()) == shown


def test_a_failure_under_no_log_stays_hidden():
    assert "hunter2" not in _summary.failure({"msg": "hunter2"}, {"name": "Log in", "no_log": True})["cause"]


def unreachable(tmp_path, playbook, *options, **settings):
    """Run a playbook on a host whose ssh always fails."""
    ssh = tmp_path / "ssh"
    ssh.write_text("#!/bin/sh\necho 'No route to host' >&2; exit 255\n")
    ssh.chmod(0o755)
    (tmp_path / "hosts").write_text(
        f"web ansible_ssh_executable={ssh}\n[gpu_nodes]\ngone ansible_ssh_executable={ssh}\n"
    )
    return plays.play([], "-i", tmp_path / "hosts", *options, playbook=playbook, check=False, **settings)


@pytest.mark.parametrize(
    ("playbook", "code"), [("site", 4), ("verify", 4), ("upgrade", 4), ("uninstall", 4), ("doctor", 2), ("report", 2)]
)
def test_every_playbook_sums_up_even_if_no_node_answers(tmp_path, playbook, code):
    run = unreachable(tmp_path, f"gpunode.provision.{playbook}", nvidia_report_dir=str(tmp_path))
    assert run.code == code and "No route to host" in run.output.partition("\ngone: unreachable\n")[2], run


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nvidia_driver_flavor": "open"}, "did you mean nvidia_driver_flavour?"),
        ({"nvidia_runtime_restart": "perhaps"}, "nvidia_runtime_restart"),
        ({"nvidia_vgpu_guest_token": "a", "nvidia_vgpu_guest_token_file": __file__}, "Set only one of"),
    ],
)
def test_a_wrong_variable_is_refused_before_any_call(tmp_path, settings, cause):
    run = unreachable(tmp_path, "gpunode.provision.site", **settings)
    assert run.code == 2 and cause in run.text.partition("gone: failed Cause")[2], run


@pytest.mark.parametrize(
    "task",
    ["Note the plan", "Install the toolkit", "Set up the runtimes", "Publish the GPUs to their consumers"],
)
def test_starting_at_a_later_task_says_why_it_cannot_work(tmp_path, task):
    run = unreachable(tmp_path, "gpunode.provision.site", "--start-at-task", task)
    assert run.code == 2 and "gone: not planned Cause The run began after" in run.text, run


def test_tags_of_other_plays_reach_no_node(tmp_path):
    run = unreachable(tmp_path, "gpunode.provision.site", "--tags", "slurm")
    assert run.code == 0 and "No tag of site is selected. Its tags are driver, " in run.text, run


def test_the_tags_are_listed(tmp_path):
    listed = unreachable(tmp_path, "gpunode.provision.site", "--list-tags")
    assert listed.code == 0 and all(tag in listed.text for tag in _site.TAGS), listed


def test_a_pool_and_a_rendering_are_summed_up_too(tmp_path):
    run = plays.play([], playbook="gpunode.provision.gke_cos", check=False, gke_cos_pool="a", gpu_kubectl="absent")
    assert run.code == 2 and "Pool a: failed Cause" in run.text, run
    settings = {"nvidia_consumers_output_dir": str(tmp_path), "gpu_workload": "vm-passthrough"}
    assert "settings: written Changed" in plays.play([], playbook="gpunode.provision.openshift", **settings).text


def test_a_callback_for_programs_gets_the_summary_as_data_only(tmp_path):
    (tmp_path / "plain_json.py").write_text(
        "import json\nfrom ansible.plugins.callback import CallbackBase\n"
        "class CallbackModule(CallbackBase):\n"
        "    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, 'stdout', 'plain_json'\n"
        "    def v2_runner_on_ok(self, result):\n"
        "        if 'lines' in result._result:\n"
        "            self._display.display(json.dumps(list(result._result['lines'])))\n"
    )
    environment = {"ANSIBLE_STDOUT_CALLBACK": "plain_json", "ANSIBLE_CALLBACK_PLUGINS": str(tmp_path)}
    run = unreachable(tmp_path, "gpunode.provision.site", environment=environment)
    (printed,) = [line for line in run.output.splitlines() if "gone: unreachable" in line]
    assert json.loads(printed)[0] == "gone: unreachable"


def imported(tmp_path, tags):
    own = {
        "hosts": "web",
        "gather_facts": False,
        "tasks": [{"debug": {"msg": "The web play ran."}}],
        "tags": "web",
    }
    (tmp_path / "play.yml").write_text(json.dumps([{"import_playbook": "gpunode.provision.site", "tags": tags}, own]))
    return tmp_path / "play.yml"


@pytest.mark.parametrize(
    ("tags", "options", "reaches"),
    [
        (["never", "gpu"], [], False),
        (["never", "gpu"], ["--tags=gpu"], True),
        (["gpu"], ["--tags=web", "--limit=web"], False),
        (["always"], ["--tags=web"], True),
    ],
)
def test_the_users_tags_on_the_whole_playbook_hold(tmp_path, tags, options, reaches):
    run = unreachable(tmp_path, imported(tmp_path, tags), *options)
    assert ("No route to host" in run.text) == reaches, run
    assert reaches or (run.code == 0 and "The web play ran." in run.text), run


def test_an_inventory_without_nodes_fails_under_a_tag_too():
    run = plays.play([], "--tags=driver", check=False)
    assert run.code and "No host matches gpu_nodes" in run.text, run


def test_a_node_that_is_lost_at_its_reboot_reaches_the_rescue_of_its_roll(tmp_path):
    reboot = {"include_role": {"name": "gpunode.provision._common", "tasks_from": "reboot"}}
    task = {"block": [reboot], "rescue": [{"debug": {"msg": "Lost: {{ ansible_failed_result.lost }}"}}]}
    variables = {"_gpu_summary_follows": True, "_common_purpose": "test", "_gpu_reboot_timeout": 1}
    play = {"hosts": "gone", "gather_facts": False, "vars": variables, "tasks": [task]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    assert "Lost: True" in unreachable(tmp_path, tmp_path / "play.yml").text


def test_the_same_steps_on_many_gpus_are_said_once():
    own = ["turn MIG mode on", *(f"make MIG instance 1g.5gb at slice {at}" for at in range(7)), "read the layout back"]
    steps = [*(f"0000:0{bus}:00.0: {step}" for bus in range(8) for step in own), "write /var/run/cdi/nvidia.yaml"]
    assert listed(steps) == (
        "on 8 GPUs, turn MIG mode on, make MIG instance 1g.5gb (7 times); write /var/run/cdi/nvidia.yaml"
    )


@pytest.mark.parametrize(("changes", "pending"), [(["restart containerd.service"], False), (["write a file"], True)])
def test_a_restart_is_pending_only_if_the_run_would_not_make_it(changes, pending):
    planned = runtimes.joined({"containerd": {"changes": changes, "restart_required": True}}, {})
    hostvars = {"a": after_site(nvidia_runtime_result=planned)}
    lines = _summary.summary(hostvars, hostvars, "site", hostvars, check=True, whole=False)
    assert any("needs a restart" in line for line in lines) == pending


@pytest.mark.parametrize("playbook", sorted(path.stem for path in ROOT.glob("playbooks/[!_]*.yml")))
def test_no_playbook_makes_ansible_warn(tmp_path, playbook):
    run = unreachable(tmp_path, f"gpunode.provision.{playbook}", "--syntax-check")
    assert run.code == 0 and "WARNING" not in run.output, run


def test_the_host_that_acts_for_a_cluster_stays_in_its_group():
    labels = [f"label the node n{number}" for number in range(500)]
    result = {
        "changed": True,
        "changes": ["install the release", *labels],
        "strategy": "cdi-cri",
        "runtime_class": None,
    }
    lines = summary({"n1": after_site(nvidia_kubernetes_result=result), "n2": after_site()})
    assert lines[:4] == [
        "The cluster: changed",
        "  Pods      get GPUs by the strategy cdi-cri, and need no runtime class",
        "  Changed   Kubernetes: install the release; and 500 smaller steps",
        "n1, n2 (2 nodes): ready",
    ]


def test_a_cluster_on_dra_has_no_strategy():
    result = {"strategy": None, "runtime_class": None, "dra_nodes": ["n1"], "node_names": {"n1": "n1"}}
    lines = summary({"n1": after_site(nvidia_kubernetes_result=result)})
    assert lines[:2] == ["The cluster: up to date", "  DRA       pods get GPUs by claims on 1 of 1 nodes"]
