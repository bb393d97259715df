"""The examples in the modules' reference."""

import importlib

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from harness import ROOT

PLUGINS = "ansible_collections.gpunode.provision.plugins"


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("plugins/modules/[!_]*.py")))
def test_the_module_takes_the_arguments_of_its_examples(name, monkeypatch):
    module = importlib.import_module(f"{PLUGINS}.modules.{name}")
    if hasattr(module, "main"):
        spec = {}
        monkeypatch.setattr(module._module, "run", lambda arguments, _work: spec.update(arguments))
        module.main()
    else:
        spec = importlib.import_module(f"{PLUGINS}.action.{name}").ARGUMENTS
    key = f"gpunode.provision.{name}"
    calls = [task[key] or {} for task in yaml.safe_load(module.EXAMPLES) if key in task]
    assert calls
    for call in calls:
        templated = {option for option, value in call.items() if "{{" in str(value)}
        known = {**spec, **{option: {"type": "raw"} for option in templated & set(spec)}}
        assert ArgumentSpecValidator(known).validate(call).error_messages == []
