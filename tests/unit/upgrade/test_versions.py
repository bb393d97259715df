"""Which version each node of a fleet gets."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpunode.provision.plugins.filter._upgrade_plan import fleet_versions, upgrade_plan


def seen(system, *offered, **values):
    """A node that has the last of `offered`."""
    has = dict.fromkeys(("version", "installed", "keeps"), offered[-1])
    lists = {"offered": list(offered), "accepts": list(offered), "reasons": []}
    return {"system": system, "resumes": False, **has, **lists, **values}


def versions_of(fleet, keeping=False):
    return fleet_versions(list(fleet), list(fleet.values()), keeping)


def targets(fleet, *reconfiguring):
    versions = versions_of(fleet, bool(reconfiguring))
    return [upgrade_plan(each, versions, list(reconfiguring), False)["target"] for each in fleet.values()]


def test_each_system_gets_the_newest_version_that_all_its_nodes_are_offered():
    fleet = {"a": seen("x", "580.3", "580.2", "580.1"), "b": seen("x", "580.2", "580.1"), "c": seen("y", "580.3")}
    assert versions_of(fleet) == {"x": "580.2", "y": "580.3"}


def test_nodes_with_no_version_in_common_are_named():
    with pytest.raises(AnsibleFilterError, match=r"a can have 580\.3; b can have 580\.2"):
        versions_of({"a": seen("x", "580.3"), "b": seen("x", "580.2")})


def test_one_node_with_settings_to_apply_keeps_every_system_on_its_version():
    fleet = {"done": seen("x", "580.3", "580.1"), "left": seen("y", "580.3", "580.2")}
    assert targets(fleet) == ["580.3", "580.3"]
    assert targets(fleet, "left") == ["580.1", "580.2"]
    plan = upgrade_plan(fleet["done"], {}, ["left"], False)
    assert plan["reasons"] == []
    assert "Driver 580.3 is on offer. It is not taken, since left has" in plan["message"]


def test_a_branch_that_is_asked_for_is_taken_beside_new_settings():
    fleet = {"a": seen("x", "595.2", "595.1"), "b": seen("x", "595.2", "595.1", version="580.1", keeps="")}
    assert targets(fleet, "b") == ["595.1", "595.2"]


def test_a_rollout_that_was_cut_off_goes_on_to_its_version_even_if_that_was_withdrawn():
    halfway = seen("x", "580.2", version="580.1", resumes=True)
    assert targets({"a": halfway, "b": seen("x", "580.3", "580.2", "580.1")}) == ["580.2", "580.2"]
    assert targets({"a": halfway, "b": seen("x", "580.1")}) == ["580.2", "580.1"]


def test_a_node_that_was_cut_off_with_no_driver_to_change_holds_no_other_back():
    assert targets({"a": seen("x", "580.1", resumes=True), "b": seen("x", "580.2", "580.1")}) == ["580.1", "580.2"]
