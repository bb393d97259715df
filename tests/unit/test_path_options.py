"""The roles hand one folder to several modules, so each must expand `~` and `$HOME` in it alike."""

import importlib
from unittest.mock import Mock

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpunode.provision.plugins.module_utils import _module
from harness import ROOT

SHARED = {"spec_dirs": ["$HOME/cdi", "~/more"], "driver_root": "~/driver", "config_path": "$HOME/config"}
EXPANDED = {"spec_dirs": ["/h/cdi", "/h/more"], "driver_root": "/h/driver", "config_path": "/h/config"}


@pytest.mark.parametrize("option", SHARED)
def test_every_module_reads_a_shared_path_alike(option, monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    specs, found = [], {}
    monkeypatch.setattr(_module, "start", lambda spec: specs.append(spec) or Mock())
    monkeypatch.setattr(_module, "finish", Mock())
    for path in (ROOT / "plugins/modules").glob("*.py"):
        specs.clear()
        getattr(
            importlib.import_module(f"ansible_collections.gpunode.provision.plugins.modules.{path.stem}"), "main", dict
        )()
        if specs and option in specs[0]:
            result = ArgumentSpecValidator({option: specs[0][option]}).validate({option: SHARED[option]})
            found[path.stem] = result.validated_parameters[option]
    assert len(found) > 1 and found == dict.fromkeys(found, EXPANDED[option])
