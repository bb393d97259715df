"""The modules' reference, and what meta/runtime.yml says of them."""

import importlib
import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from harness import COLLECTIONS, ROOT

PLUGINS = "ansible_collections.gpunode.provision.plugins"
MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/*.py"))
PUBLIC = [name for name in MODULES if not name.startswith("_")]
RUNTIME = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())


def load(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}")


def spec_of(name, monkeypatch):
    spec = {}
    monkeypatch.setattr(load(name)._module, "run", lambda arguments, _work: spec.update(arguments))
    load(name).main()
    return spec


@pytest.mark.parametrize("name", PUBLIC)
def test_the_module_takes_the_arguments_of_its_examples(name, monkeypatch):
    module, spec = load(name), spec_of(name, monkeypatch)
    key = f"gpunode.provision.{name}"
    calls = [task[key] or {} for task in yaml.safe_load(module.EXAMPLES) if key in task]
    assert calls
    for call in calls:
        templated = {option for option, value in call.items() if "{{" in str(value)}
        known = {**spec, **{option: {"type": "raw"} for option in templated & set(spec)}}
        assert ArgumentSpecValidator(known).validate(call).error_messages == []


def test_every_module_that_runs_on_a_host_gets_its_libraries():
    assert sorted(RUNTIME["plugin_routing"]["modules"]) == [name for name in MODULES if hasattr(load(name), "main")]


def test_ansible_doc_tells_the_private_modules_from_those_for_use():
    argv = [sys.executable, "-m", "ansible.cli.doc", "--list", "--json", "gpunode.provision"]
    variables = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS)}
    listed = subprocess.run(argv, env=variables, input="", capture_output=True, text=True, check=True).stdout
    for_use = [name for name, summary in json.loads(listed).items() if not summary.startswith("(Private) ")]
    assert sorted(for_use) == [f"gpunode.provision.{name}" for name in PUBLIC]


def test_nothing_public_names_a_private_module():
    private = [name for name in MODULES if name not in PUBLIC]
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("roles/*/meta/argument_specs.yml")]
    texts = {str(page): page.read_text() for page in pages if page.parent.name != "contributing"}
    texts.update({name: load(name).DOCUMENTATION + load(name).EXAMPLES + load(name).RETURN for name in PUBLIC})
    # gpu_workload is also a variable.
    bare = [name[1:] for name in private if name.startswith("_gpu") and name != "_gpu_workload"]
    named = re.compile(rf"\b({'|'.join([*private, *bare])})\b")
    assert {where: named.findall(text) for where, text in texts.items() if named.search(text)} == {}


def test_the_clusters_group_has_the_public_modules_that_take_a_kubeconfig_and_a_context(monkeypatch):
    members = [name for name in PUBLIC if {"kubeconfig", "context"} <= set(spec_of(name, monkeypatch))]
    assert RUNTIME["action_groups"]["cluster"] == members


def test_the_groups_defaults_reach_kubectl(tmp_path):
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(f'#!/bin/sh\necho "$KUBECONFIG $*" >> {tmp_path}/calls; exit 1\n')
    kubectl.chmod(0o755)
    (tmp_path / "prod.conf").touch()
    defaults = {"kubeconfig": str(tmp_path / "prod.conf"), "context": "the-context", "kubectl": str(kubectl)}
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "module_defaults": {"group/gpunode.provision.cluster": defaults},
        "tasks": [{"gpunode.provision.gpu_cluster_verify": {}}],
    }
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    argv = [sys.executable, "-m", "ansible.cli.playbook", tmp_path / "play.yml"]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS)}
    done = subprocess.run(argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert (tmp_path / "calls").exists(), done.stdout + done.stderr
    called = (tmp_path / "calls").read_text()
    assert "prod.conf" in called and "the-context" in called
