"""What has to follow a new line in the registry of runtimes, in places that cannot import it."""

import re

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.filter import _site_plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import units
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import own_files, records
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import registry
from harness import ROOT

ROLE = ROOT / "roles/nvidia_runtime"
MANAGED = [runtime.name for runtime in registry.MANAGED]


# containerd's task is in main.yml.
@pytest.mark.parametrize("name", sorted(set(registry.BY_NAME) - {"containerd"}))
def test_the_role_has_tasks_for_it(name):
    found = _site_plan.runtime_task_files([name], [])
    assert found and (ROLE / "tasks" / found[0]).exists(), "Name its task file in plugins/filter/_site_plan.py."
    (result,) = re.findall(r"register: (\w+)", (ROLE / "tasks" / found[0]).read_text())
    assert result in (ROLE / "vars/main.yml").read_text(), "Add its result to the role's vars/main.yml."


@pytest.mark.parametrize("name", sorted(set(MANAGED) - {"containerd"}))
def test_uninstall_calls_its_module(name):
    (file,) = _site_plan.runtime_task_files([name], [])
    (module,) = re.findall(r"(gpunode\.provision\.\w+):", (ROLE / "tasks" / file).read_text())
    tasks = yaml.safe_load((ROOT / "roles/nvidia_uninstall/tasks/runtimes.yml").read_text())
    assert any(module in task and f"'{name}'" in task["when"] for task in tasks), "Add a task to nvidia_uninstall."


@pytest.mark.parametrize("name", registry.BY_NAME)
def test_a_boot_makes_the_spec_before_it_starts(name):
    assert name in {unit.partition("-")[0] for unit in units.CONSUMERS}, "Add its unit to boot/units.py."


@pytest.mark.parametrize("name", MANAGED)
def test_its_record_has_a_type_and_its_unit_is_known_as_ours(name):
    assert records.by_name(name).content != records.by_name("unknown").content, "Add its record to host/records.py."
    assert f"/etc/systemd/system/gpu-node-{name}-restore.service" in own_files.SIGNS, "Add it to host/own_files.py."
