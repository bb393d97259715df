"""What site decides from a node's plan and the run's tags."""

import itertools
import random

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpunode.provision.plugins.filter import _site_plan
from ansible_collections.gpunode.provision.plugins.plugin_utils import _site

CONTAINER = ("workload", "driver", "toolkit", "mig", "cdi", "runtimes")
VGPU_HOST = ("workload", "iommu", "vgpu_manager", "vgpu", "mig")
CHANGES = {"changed": True, "changes": ["something"]}
REBOOTS = {**CHANGES, "reboot_required": True}
SWITCHES = {**CHANGES, "switching": True, "previous": "container", "workload": "vm-vgpu"}


def planned(order, **results):
    idle = {"changed": False, "changes": [], "switching": False}
    return {name: {**idle, **results.get(name, {})} for name in order}


@pytest.mark.parametrize(
    ("steps", "install", "roll"),
    [
        (planned(CONTAINER), "", ""),
        (planned(CONTAINER, cdi=CHANGES), "cdi", ""),
        (planned(CONTAINER, runtimes=CHANGES), "", "runtimes"),
        (planned(CONTAINER, driver=CHANGES), "driver toolkit cdi", ""),
        (planned(CONTAINER, toolkit=CHANGES, runtimes=CHANGES), "toolkit cdi", "mig runtimes"),
        (planned(CONTAINER, toolkit=CHANGES, mig=CHANGES), "toolkit", "mig cdi runtimes"),
        (planned(CONTAINER, mig=REBOOTS), "", "mig cdi runtimes"),
        (planned(CONTAINER, driver=REBOOTS), "", "driver toolkit mig cdi runtimes"),
        (planned(VGPU_HOST, vgpu=CHANGES), "", "vgpu mig"),
        (planned(VGPU_HOST, vgpu_manager=CHANGES, vgpu=CHANGES), "vgpu_manager", "vgpu mig"),
        (planned(VGPU_HOST, iommu=REBOOTS), "", "iommu vgpu_manager vgpu mig"),
        (planned(VGPU_HOST, workload=SWITCHES), "", " ".join(VGPU_HOST)),
        (planned(("workload", "iommu", "vfio", "driver"), vfio=CHANGES), "", "vfio driver"),
    ],
)
def test_only_what_disturbs_nobody_is_installed_before_the_roll(steps, install, roll):
    assert _site.stages(steps, _site.TAGS) == {"install": install.split(), "roll": roll.split()}


def test_each_step_with_work_is_taken_once_and_nothing_disturbs_outside_the_roll():
    chooser = random.Random(16)
    order = ("workload", "iommu", "vfio", "vgpu_guest", "driver", "images", "toolkit", "mig", "cdi", "runtimes")
    for _round in range(500):
        working = {
            name: chooser.choice([CHANGES] * 4 + [REBOOTS]) for name in chooser.sample(order, chooser.randrange(4))
        }
        stages = _site.stages(planned(order, **working), _site.TAGS)
        taken = stages["install"] + stages["roll"]
        assert set(working) <= set(taken) and len(set(taken)) == len(taken)
        assert not {"vfio", "mig", "runtimes"} & set(stages["install"])
        assert not [name for name in stages["install"] if working.get(name) is REBOOTS]


@pytest.mark.parametrize(
    ("only", "skipped", "inherited", "selected"),
    [
        (["all"], [], [], _site.TAGS),
        (["driver", "verify"], [], [], ["driver", "verify"]),
        (["all"], ["verify", "kubernetes"], [], _site.STEPS_BY_TAG),
        (["gpu"], [], ["gpu"], _site.TAGS),
        (["always", "somebody_elses"], [], ["gpu"], []),
        (["somebody_elses"], [], ["always"], _site.TAGS),
        (["all"], [], ["never", "gpu"], []),
        (["gpu"], [], ["never", "gpu"], _site.TAGS),
        (["all"], ["all"], [], []),
    ],
)
def test_tags_select_as_ansibles_do(only, skipped, inherited, selected):
    assert _site.selected_tags(only, skipped, inherited) == list(selected)


def test_a_workload_is_switched_only_by_a_run_that_can_build_the_new_one():
    steps = planned(VGPU_HOST, workload=SWITCHES)
    assert "Run site without tags" in _site.conflict(steps, ["driver", "partitions"], [])
    assert _site.conflict(steps, list(_site.STEPS_BY_TAG), []) == ""


def test_verifying_alone_changes_nothing():
    assert _site.stages(planned(["workload"], workload=CHANGES), ["verify"]) == {"install": [], "roll": []}


@pytest.mark.parametrize("check", [True, False])
def test_a_roles_result_tells_of_a_planned_change_only_in_a_check(check):
    steps = planned(CONTAINER, driver={**REBOOTS, "driver_changed": True, "version": "1.2"})
    results = _site_plan.site_plan({"steps": steps, "order": CONTAINER, "tags": _site.TAGS}, check)["results"]
    driver = results["driver"]
    assert [bool(driver[key]) for key in ("changed", "changes", "driver_changed", "reboot_required")] == [check] * 4
    assert driver["version"] == "1.2" and results["vfio"]["skipped"]


def host(install=(), roll=(), control_plane=False, **more):
    return {
        "_gpu_plan": {},
        "_gpu_stages": {"install": install, "roll": roll, "cluster": False, "check": False},
        "_gpu_workload_result": {"control_plane": control_plane},
        "_gpu_strict_pending": False,
        "nvidia_toolkit_result": {},
        **more,
    }


def test_a_node_that_has_failed_joins_no_stage_and_cannot_be_the_first_of_the_roll():
    hostvars = {
        "converged": host(),
        "failed": host(["cdi"], ["runtimes"], _gpu_failure={"cause": "x"}),
        "outside the limit": {},
        "server": host([], ["runtimes"], control_plane=True),
        "worker": host(["cdi"], ["runtimes"], nvidia_toolkit_result={"strict_pending": ["docker"]}),
    }
    stages = ("install", "workers", "control_plane", "cluster")
    found = [_site_plan.site_hosts(hostvars, hostvars, stage) for stage in stages]
    assert found == [["worker"], ["worker"], ["server"], ["worker"]]
    assert _site_plan.site_hosts(["converged"], hostvars, "workers") == ["!all"]


def test_two_calls_across_a_reboot_give_one_result():
    first = {**REBOOTS, "driver_changed": True}
    second = {"changed": False, "changes": ["load"], "driver_changed": False, "reboot_required": False, "version": "1"}
    for results in itertools.permutations([{"skipped": True}, first]):
        assert _site_plan.joined_results([*results, second]) == {
            **second,
            "changed": True,
            "driver_changed": True,
            "changes": ["something", "load"],
        }


@pytest.mark.parametrize("name", ["gpu node 1", "rack1:n2", "a,b", "fe80::1", "n[1]", "!n", "gpü-1.example.org", "n*"])
def test_a_stage_gets_its_host_whatever_its_name(name):
    inventory = InventoryManager(DataLoader(), parse=False)
    hostvars = {**{other: host() for other in ("rack1", "n1", "a", f"{name}0")}, name: host(["driver"])}
    for each in hostvars:
        inventory.add_host(each, "all")
    assert [each.name for each in inventory.get_hosts(_site_plan.site_hosts(hostvars, hostvars, "install"))] == [name]


@pytest.mark.parametrize(
    ("statuses", "failed", "blamed"),
    [
        ({"lead": "proved", "other": "unproved"}, False, []),
        ({"lead": "proved", "other": "unproved"}, True, ["other"]),
        ({"lead": "unproved", "other": "failed"}, True, ["other"]),
        ({"lead": "proved", "other": "proved", None: "failed"}, True, ["lead"]),
        (None, True, ["lead", "other"]),
    ],
)
def test_pods_that_failed_fail_their_own_host(statuses, failed, blamed):
    result = {"failed": failed, "msg": "Why."}
    if statuses:
        result["nodes"] = [{"host": name, "status": status, "reason": None} for name, status in statuses.items()]
    assert [name for name in ("lead", "other") if _site_plan.own_pods(result, name, name == "lead")["failed"]] == blamed
