"""Which requests for another driver wait for the upgrade playbook, and which are refused."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import installed, staging
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import Wish

HAS, T4, V100 = "580.95.05", 0x1EB8, 0x1DB4


@pytest.fixture
def judge(monkeypatch):
    def run(flavour="auto", branch=None, version=None, **node):
        node = {"source": "auto", "gpu": T4, "flavour_now": "open", "packages": ["libcuda1"], **node}
        monkeypatch.setattr(installed, "find", lambda: installed.Driver(node.get("kind", installed.DATA_CENTER), HAS))
        monkeypatch.setattr(installed, "packages", lambda _version: node["packages"])
        wish, gpus = Wish.parse(flavour, branch, version), [SimpleNamespace(device_id=node["gpu"])]
        return staging.plan_wish(wish, node["source"], gpus, HAS, node["flavour_now"], is_image="image" in node)

    return run


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"version": "580.142"}, "open driver 580.142"),
        ({"branch": "595"}, "open driver of branch 595"),
        ({"branch": "620", "flavour": "open", "flavour_now": "proprietary"}, "open driver of branch 620"),
    ],
)
def test_a_newer_driver_is_pending(judge, asked, named):
    plan = judge(**asked)
    (sentence,) = plan.result["pending"]
    assert not plan.steps and named in sentence and HAS in sentence and staging.COMMAND in sentence


@pytest.mark.parametrize("asked", [{}, {"version": HAS}, {"branch": "580", "flavour": "open"}])
def test_a_wish_that_is_met_leaves_nothing_pending(judge, asked):
    assert judge(**asked).result == {}


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"version": "390.87"}, "asks for version 390.87.*Kubespray"),
        ({"branch": "570"}, "asks for branch 570.*Run the upgrade playbook"),
        ({"flavour": "proprietary"}, "asks for the proprietary flavour"),
        ({"branch": "595", "gpu": V100, "flavour_now": "proprietary"}, "needs branch 580 or earlier"),
        ({"branch": "620", "flavour_now": "proprietary"}, "proprietary flavour ends"),
        ({"branch": "595", "packages": []}, "nvidia_driver_runfile_src"),
        ({"branch": "595", "kind": installed.GUEST}, "nvidia_vgpu_guest_src"),
        ({"branch": "595", "source": "installed"}, "Set nvidia_driver_source"),
        ({"branch": "595", "image": True}, "uninstall playbook"),
    ],
)
def test_what_is_not_newer_or_no_upgrade_could_do_is_refused(judge, asked, cause):
    with pytest.raises(Refused, match=cause):
        judge(**asked)


def test_a_newer_file_is_pending_only_where_an_upgrade_takes_it(monkeypatch):
    monkeypatch.setattr(installed, "packages", lambda _version: ["nvidia-driver"])
    assert (
        "vGPU manager 580.142 is pending" in staging.plan_file(installed.MANAGER, HAS, "580.142").result["pending"][0]
    )
    with pytest.raises(Refused, match=r"file is version 580\.65\.06"):
        staging.plan_file(installed.MANAGER, HAS, "580.65.06")
    with pytest.raises(Refused, match="takes no runfile for a driver that has packages"):
        staging.plan_file(installed.DATA_CENTER, HAS, "580.142")
