"""The filters that decide for the roles."""

from ansible_collections.gpunode.provision.plugins.filter import _site_plan, _variables


def test_only_regular_files_are_listed():
    stats = [{"exists": False}, {"path": "a", "isreg": False}, {"path": "a.yml", "isreg": True}]
    assert _site_plan.regular_files([{"stat": stat} for stat in stats]) == ["a.yml"]


def test_hosts_are_chosen_by_any_of_their_variables():
    hostvars = {"a": {"x": "container", "y": "vm-vgpu"}, "b": {"x": False}, "c": {}, "d": {"x": True}}
    assert _variables.hosts_with(hostvars, hostvars, "x") == ["a", "d"]
    assert _variables.hosts_with(hostvars, hostvars, "x", "y", prefix="vm-") == ["a"]


def test_lists_and_proxies_are_read_as_users_write_them():
    assert _variables.as_list("a, b,") == _variables.as_list(("a", "b")) == ["a", "b"]
    assert _variables.lowercase_keys({"HTTPS_PROXY": "http://P"}) == {"https_proxy": "http://P"}
