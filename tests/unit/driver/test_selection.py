"""Flavour and branch from PCI ids."""

import random

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import EVERY_BRANCH, Wish, choose
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu.pci import Device

K80, M60, V100, T4, A100, GH200, B200 = 0x102D, 0x13F2, 0x1DB1, 0x1EB8, 0x20B0, 0x2342, 0x2901


def chosen(ids, flavour="auto", branch=None, version=None):
    choice = choose(
        [Device(f"0000:0{n}:00.0", each) for n, each in enumerate(ids)], Wish.parse(flavour, branch, version)
    )
    return choice.flavour, choice.branches


@pytest.mark.parametrize(
    ("ids", "wish", "expected"),
    [
        ([A100], {}, ("open", (620, 580))),
        ([T4, B200], {}, ("open", (620, 580))),
        ([V100, A100], {}, ("proprietary", (580,))),
        ([M60], {}, ("proprietary", (580,))),
        ([A100], {"flavour": "proprietary"}, ("proprietary", (580,))),
        ([A100], {"flavour": "proprietary", "branch": "615"}, ("proprietary", (615,))),
        ([A100], {"branch": "595"}, ("open", (595,))),
        ([A100], {"version": "580.142-1"}, ("open", (580,))),
    ],
)
def test_choice(ids, wish, expected):
    assert chosen(ids, **wish) == expected


@pytest.mark.parametrize(
    ("ids", "wish", "cause"),
    [
        ([A100, K80], {}, "0000:01:00.0 .* too old"),
        ([V100, B200], {}, "different flavours"),
        ([V100], {"flavour": "open"}, "open flavour does not support"),
        ([GH200], {"flavour": "proprietary"}, "proprietary flavour does not support"),
        ([V100], {"branch": "595"}, "580 or earlier"),
        ([B200], {"branch": "535"}, "570 or later"),
        ([A100], {"flavour": "proprietary", "branch": "620"}, "ends with branch 615"),
        ([A100], {"branch": "58O"}, "not a number"),
        ([A100], {"version": "580"}, "not a version"),
        ([A100], {"branch": "595", "version": "580.142"}, "not in branch"),
    ],
)
def test_refusal(ids, wish, cause):
    with pytest.raises(GpuError, match=cause):
        chosen(ids, **wish)


def test_a_distribution_that_has_only_a_feature_branch_gets_it_before_an_ended_one():
    branches = choose([Device("0000:01:00.0", A100)], Wish(), EVERY_BRANCH).branches
    assert branches.index(615) < branches.index(610) < branches.index(570)


def test_a_choice_is_made_exactly_when_every_gpu_can_use_it():
    runs_on = {
        K80: lambda flavour, branch: False,
        V100: lambda flavour, branch: flavour == "proprietary" and branch <= 580,
        A100: lambda flavour, branch: flavour == "open" or branch <= 615,
        B200: lambda flavour, branch: flavour == "open" and branch >= 570,
    }
    chance = random.Random(3)
    for _round in range(300):
        ids = chance.choices(list(runs_on), k=chance.randint(1, 3))
        flavour, branch = chance.choice(["open", "proprietary"]), chance.choice([535, 570, 580, 595, 610, 615, 620])
        if all(runs_on[each](flavour, branch) for each in ids):
            assert chosen(ids, flavour, str(branch)) == (flavour, (branch,))
        else:
            with pytest.raises(GpuError):
                chosen(ids, flavour, str(branch))
