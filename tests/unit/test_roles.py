"""The roles' declared interface, and the rules that keep them apart."""

import re

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.filter._variables import controller_path
from harness import COLLECTIONS, ROOT, plays

ROLES = sorted(path.name for path in ROOT.glob("roles/*"))
FILES = sorted([*ROOT.glob("roles/*/[dtv]*/*.yml"), *ROOT.glob("playbooks/**/*.yml")])
CONDITIONS = ("when", "changed_when", "failed_when", "that")


def entries(data, key=None):
    """Yield each key in some YAML with its value, at any depth. A list gives its key to each of its items."""
    if isinstance(data, list):
        for item in data:
            yield from entries(item, key)
        return
    yield key, data
    if isinstance(data, dict):
        for name, value in data.items():
            yield from entries(value, name)


def entries_of(path):
    return list(entries(yaml.safe_load(path.read_text())))


def expressions(path):
    """Return the Jinja expressions of a file, without their string literals."""
    texts = [(key, value) for key, value in entries_of(path) if isinstance(value, str)]
    found = [
        each for key, text in texts for each in ([text] if key in CONDITIONS else re.findall("{{.*?}}", text, re.S))
    ]
    return [re.sub("'[^']*'", "''", expression) for expression in found]


def variables_read(path):
    return set(re.findall(r"(?<![\w.])_?(?:gpu|nvidia|gke_cos|common)_\w+", " ".join(expressions(path))))


def owner(variable):
    return next((role for role in ROLES if variable.lstrip("_").startswith(role.lstrip("_") + "_")), None)


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/[!_]*")), ids=lambda path: path.name)
def test_the_documented_defaults_are_the_real_ones(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    public = {name: value for name, value in defaults.items() if not name.startswith("_")}
    assert {name: option["default"] for name, option in options.items()} == public


def options_of(*types):
    specs = (yaml.safe_load(path.read_text()) for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    options = (each for spec in specs for each in spec["argument_specs"]["main"]["options"].items())
    return [name for name, option in options if option.get("type") in types]


def test_no_expression_takes_a_switch_without_converting_it():
    """The string "false" is true in Jinja. A switch must go to a module as it is, or through `bool`."""
    default = r"(?: \| default\([^)]*\))?"
    in_a_message = "=true|=false|, or "
    use = re.compile(rf"\b(?:{'|'.join(options_of('bool'))})\b(?!{default}(?: \| bool| }}}}| is none|{in_a_message}))")
    paths = [*ROOT.glob("roles/*/[tv]*/*.yml"), *ROOT.glob("playbooks/**/*.yml")]
    lines = (line for path in paths for line in path.read_text().splitlines() if not line.lstrip().startswith("#"))
    assert not [line for line in lines if use.search(line)]


def test_a_relative_path_starts_at_the_working_folder_only_under_our_playbooks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/me")
    ours = str(COLLECTIONS / "ansible_collections/gpunode/provision/playbooks")
    (tmp_path / "chart").mkdir()
    assert [controller_path(path, ours) for path in ("", "out", "~/out", "/out")] == [
        "",
        f"{tmp_path}/out",
        "/home/me/out",
        "/out",
    ]
    assert controller_path("out", "/srv/plays") == "out"
    assert controller_path("chart", ours, if_present=True) == f"{tmp_path}/chart"
    assert controller_path("oci://mirror/chart", ours, if_present=True) == "oci://mirror/chart"


@pytest.mark.parametrize("host", ["", "localhost"])
def test_our_playbooks_look_for_a_relative_kubeconfig_in_the_working_folder(tmp_path, monkeypatch, host):
    monkeypatch.chdir(tmp_path)
    settings = {"gke_cos_pool": "a", "gpu_kubeconfig": "absent", "gpu_kube_host": host}
    run = plays.play([], playbook="gpunode.provision.gke_cos", check=False, **settings)
    assert run.code and f"{tmp_path}/absent" in run.text, run


def test_a_loop_over_includes_leaves_item_to_the_loops_inside():
    def tasks(items):
        for task in items:
            yield task
            yield from tasks(each for part in ("block", "rescue", "always") for each in task.get(part, []))

    every = [task for path in ROOT.glob("roles/*/tasks/*.yml") for task in tasks(yaml.safe_load(path.read_text()))]
    loops = [task for task in every if "loop" in task and any("include_" in key for key in task)]
    assert loops and [task["name"] for task in loops if "loop_var" not in task.get("loop_control", {})] == []


def test_nothing_reaches_into_a_role_by_path():
    pattern = re.compile(r"(include|import)_(tasks|vars|playbook)$|^file$")
    paths = [(path, str(value)) for path in FILES for key, value in entries_of(path) if pattern.search(key or "")]
    assert paths and [(path, value) for path, value in paths if ".." in value or "roles/" in value] == []


@pytest.mark.parametrize("role", ROLES)
def test_a_role_reads_only_its_own_variables_and_the_shared_ones(role):
    handover = ROOT / "roles/gpu/vars/main.yml"
    paths = [path for path in FILES if path.is_relative_to(ROOT / "roles" / role) and path != handover]
    read = {name for path in paths for name in variables_read(path)}
    assert read or role == "gpu"
    assert {name for name in read if owner(name) not in (role, "gpu", "_common")} == set()


def test_every_private_variable_that_is_read_is_set_somewhere():
    """Behind `default`, a name that was changed elsewhere would go unnoticed."""
    known = {value if key in ("register", "loop_var") else key for path in FILES for key, value in entries_of(path)}
    read = {name for path in FILES for name in variables_read(path) if name.startswith("_")}
    assert read and read - known == set()


def test_one_task_reboots():
    reboots = [
        path for path in FILES for key, _value in entries_of(path) if key in ("reboot", "ansible.builtin.reboot")
    ]
    assert reboots == [ROOT / "roles/_common/tasks/reboot.yml"]


def test_lists_are_computed_by_filters_of_our_own():
    """Jinja may only gather a variable from some hosts, or keep the hosts that are in a group."""
    computes = re.compile(r"\| (selectattr|rejectattr|reject|zip|product|map\((?!'', hostvars))|['\]] \* ")
    assert [(path.name, each) for path in FILES for each in expressions(path) if computes.search(each)] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "1800 False"),
        ({"gpu_reboot_timeout": 60, "gpu_allow_reboot": True}, "60 True"),
        ({"gpu_reboot_timeout": 60, "nvidia_driver_reboot_timeout": 5}, "5 False"),
        ({"gpu_allow_reboot": True, "nvidia_driver_skip_reboot": "yes"}, "1800 False"),
    ],
)
def test_the_driver_roles_reboot_variables_steer_every_reboot(tmp_path, settings, expected):
    task = {"debug": {"msg": "<{{ _gpu_reboot_timeout }} {{ _gpu_may_reboot }}>"}}
    play = {"hosts": "localhost", "gather_facts": False, "roles": ["gpunode.provision.gpu"], "tasks": [task]}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    assert f"<{expected}>" in plays.play([], playbook=str(tmp_path / "play.yml"), **settings).text


@pytest.mark.parametrize(("options", "changed"), [((), 0), (("--check",), 1)])
def test_a_preflight_counts_no_change_unless_it_is_the_whole_run(tmp_path, options, changed):
    task = {"import_role": {"name": "gpunode.provision.nvidia_consumers", "tasks_from": "openshift"}}
    preflight = {"check_mode": True, "vars": {"_gpu_preflight": "{{ not ansible_check_mode }}"}}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [task], **preflight}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    settings = {"nvidia_consumers_output_dir": str(tmp_path / "out"), "gpu_workload": "vm-passthrough"}
    assert plays.play([], *options, playbook=str(tmp_path / "play.yml"), **settings).changed == changed
    assert not (tmp_path / "out").exists()
