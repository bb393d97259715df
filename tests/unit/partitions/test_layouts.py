"""What the planners decide for one GPU, and the order of the steps."""

from dataclasses import replace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import change, record
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.mig import layout as mig_layout
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.model import (
    Instance,
    Layout,
    Vgpu,
    VgpuType,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.transition import Transition
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.vgpu import layout as vgpu_layout
from harness.cards import A100, L40S, T4

VM = ("qemu (pid 7)",)


def up(card, **parts):
    functions = tuple(f"function-{number}" for number in range(card.total_functions))
    return replace(card, functions=functions, interface="mdev", **parts)


def in_mig(card, *instances, **parts):
    return replace(card, mig=True, mig_pending=True, instances=instances, **parts)


def vgpus(card, counts, recorded=None):
    return vgpu_layout.decide(card, counts, recorded or Layout())


def test_compute_instances_share_gpu_instances():
    layout = mig_layout.decide(A100, {"1c.3g.20gb": 4, "2C.3G.20GB": 1}, True, Layout())
    assert sorted(each.compute for each in layout.instances) == [(1, 1, 1), (2, 1)]


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ({"1g.6gb": 1}, "no MIG profile 1g.6gb. Its profiles are 1g.5gb .*7g.40gb"),
        ({"3g.20gb": 2, "1g.5gb": 1}, "does not fit"),
        ({"1g.5gb+me": 2}, "does not fit"),
        ({"4c.3g.20gb": 1}, "cannot hold"),
    ],
)
def test_an_impossible_mig_layout_is_refused(counts, words):
    with pytest.raises(GpuError, match=words):
        mig_layout.decide(A100, counts, True, Layout())


def test_an_empty_gpu_gets_its_recorded_places_back():
    recorded = Layout(mig=True, instances=(Instance("1g.5gb", 2, (1,)),))
    assert mig_layout.decide(A100, {"1g.5gb": 1}, True, recorded) == recorded


def test_a_busy_instance_that_is_in_the_way_is_named():
    card = in_mig(A100, Instance("1g.5gb", 0, (1,), 7, (4242,)))
    with pytest.raises(GpuError, match=r"1g.5gb at slice 0 by .*pid 4242"):
        mig_layout.decide(card, {"1g.5gb": 1, "4g.20gb": 1}, True, Layout())


@pytest.mark.parametrize(
    ("card", "counts", "words"),
    [
        (A100, {"A100-3C": 1}, "no vGPU type A100-3C. Its types are A100-4C, A100-10C"),
        (A100, {"A100-4C": 11}, "at most 10 x A100-4C"),
        (A100, {"A100-4C": 1, "A100-10C": 1}, "only one size"),
        (A100, {"A100-4C": 1, "A100-1-5C": 1}, "either time-sliced or in MIG mode"),
        (A100, {"A100-3-20C": 2, "A100-1-5C": 1}, "does not fit"),
        (L40S, {"L40S-24Q": 1, "L40S-12Q": 2, "L40S-4Q": 1}, "needs 53248 MiB of 49152"),
        (L40S, {"L40S-12Q": 3, "L40S-12C": 2}, "at most 4"),
        (replace(L40S, total_functions=4), {"L40S-4Q": 5}, "one of its 4 functions"),
    ],
)
def test_an_impossible_vgpu_layout_is_refused(card, counts, words):
    with pytest.raises(GpuError, match=words):
        vgpus(card, counts)


@pytest.mark.parametrize("name", ["a100-1-5c", "GRID A100-1-5C", "GRID_A100-1-5C", "nvidia-474", "A100-1-5CGFX"])
def test_a_type_goes_by_each_of_its_usual_names(name):
    assert vgpus(A100, {name: 1}) == vgpus(A100, {"A100-1-5C": 1})


def test_new_uuids_depend_only_on_slot_type_and_number():
    made = vgpus(T4, {"T4-2Q": 3}).vgpus
    assert len({vgpu.uuid for vgpu in made}) == 3
    assert vgpus(replace(T4, uuid="GPU-other"), {"T4-2Q": 3}).vgpus == made
    assert set(vgpus(T4, {"T4-2Q": 2}).vgpus) < set(made)
    assert not set(vgpus(replace(T4, address="0000:48:00.0"), {"T4-2Q": 3}).vgpus) & set(made)


def test_existing_vgpus_are_adopted_and_recorded_ones_return():
    mine, lost = Vgpu("A100-4C", 9, "mine"), Vgpu("A100-4C", 0, "lost")
    layout = vgpus(up(A100, vgpus=(mine,)), {"A100-4C": 3}, Layout(vgpus=(lost,)))
    assert [vgpu.function for vgpu in layout.vgpus] == [0, 1, 9]
    assert {mine, lost} < set(layout.vgpus)


def test_shrinking_keeps_the_vgpu_that_a_vm_holds():
    idle, held = Vgpu("A100-4C", 0, "idle"), Vgpu("A100-4C", 5, "held", holders=VM)
    card = up(A100, vgpus=(idle, held))
    assert change.differences(card, vgpus(card, {"A100-4C": 1})) == [f"remove vGPU {idle}"]
    with pytest.raises(GpuError, match=r"held on function 5 .* qemu \(pid 7\) holds"):
        vgpus(card, {"A100-10C": 1})


def test_mixing_sizes_empties_the_card_first_and_so_needs_it_idle():
    small = Vgpu("L40S-4Q", 0, None)
    card = up(L40S, vgpus=(small,))
    layout = vgpus(card, {"L40S-4Q": 1, "L40S-24Q": 1})
    steps = [" ".join(step.split()[:3]) for step in change.differences(card, layout)]
    assert steps == ["remove vGPU L40S-4Q", "turn mixed sizes", "make vGPU L40S-24Q", "make vGPU L40S-4Q"]
    assert [vgpu.function for vgpu in layout.vgpus if vgpu.type == "L40S-4Q"] == [0]
    with pytest.raises(GpuError, match="holds"):
        Transition.of(up(L40S, vgpus=(replace(small, holders=VM),)), layout).refuse_harm(allow_disruption=True)


def test_mig_backed_vgpus_take_the_mode_then_the_functions_then_the_instances():
    card = up(A100, vgpus=(Vgpu("A100-4C", 0, "old"),))
    steps = [" ".join(step.split()[:3]) for step in change.differences(card, vgpus(card, {"A100-3-20C": 1}))]
    assert steps == [
        "remove vGPU A100-4C",
        "disable the virtual",
        "turn MIG mode",
        "enable 16 virtual",
        "make MIG instance",
        "make vGPU A100-3-20C",
    ]


def test_instances_that_enabling_functions_wipes_are_made_again():
    card = in_mig(A100, Instance("3g.20gb", 0, (3,), 1))
    assert change.differences(card, Layout(functions=True))[-2:] == [
        "enable 16 virtual functions",
        "make MIG instance 3g.20gb at slice 0",
    ]


def test_no_instance_goes_that_a_vm_may_be_on():
    instances = (Instance("1g.5gb", 5, (1,), 11), Instance("1g.5gb", 6, (1,), 12))
    both = (Vgpu("A100-1-5C", 0, "idle", (11, 12)), Vgpu("A100-1-5C", 1, "held", (11, 12), VM))
    card = up(in_mig(A100, *instances), vgpus=both)
    assert change.differences(card, vgpus(card, {"A100-1-5C": 1})) == [f"remove vGPU {both[0]}"]


def test_an_instance_that_backs_no_vgpu_stays_only_while_there_is_room():
    spare = Instance("4g.20gb", 0, (4,), 1)
    card = up(in_mig(A100, spare))
    assert spare in vgpus(card, {"A100-3-20C": 1}).instances
    assert spare not in vgpus(card, {"A100-3-20C": 2}).instances


def test_vgpus_share_an_instance_where_the_type_allows():
    card = replace(A100, types=(VgpuType(1, "NVIDIA DC-1-2Q", 2048, 14, 19, 2),))
    assert len(vgpus(card, {"DC-1-2Q": 5}).instances) == 3


def test_a_layout_survives_its_record(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    layouts = {"a": vgpus(A100, {"A100-1-5C": 2}), "b": vgpus(T4, {}), "c": Layout(mig=True, instances=())}
    record.plan(layouts).apply()
    assert record.load() == layouts
    (tmp_path / "partitions.json").write_text('{"format": 1, "gpus": {"a": {"mig": true}}}')
    with pytest.raises(GpuError, match=r"partitions\.json is damaged: gpus\.a\.functions is missing"):
        record.load()


@pytest.mark.parametrize("counts", [{"A100-3-20C": 3}, {"A100-3-20C": 2, "A100-2-10C": 1}])
def test_mig_backed_vgpus_that_cannot_fit_are_refused_while_the_profiles_are_hidden(counts):
    with pytest.raises(GpuError, match="does not fit"):
        vgpus(replace(A100, profiles=()), counts)
    with pytest.raises(mig_layout.ProfilesHiddenError):
        vgpus(replace(A100, profiles=()), {"A100-3-20C": 2})
