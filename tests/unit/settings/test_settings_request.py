"""What the user may write for a setting, and what it comes to on a GPU."""

import random
from dataclasses import replace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import record_types, shapes
from ansible_collections.gpunode.provision.plugins.module_utils._node.settings import kinds, request
from ansible_collections.gpunode.provision.plugins.module_utils._node.settings.device import Reading

# The figures are those of the recorded H200. Of its core clocks, only the idle one and the top one were recorded.
H200 = Reading(
    name="NVIDIA H200",
    uuid="GPU-0",
    architecture="hopper",
    on_vgpu_host=False,
    is_vgpu=False,
    mig=False,
    persistent=True,
    pids=[],
    power=700000,
    default_power=700000,
    power_range=[200000, 700000],
    clocks={"core_clock": 345, "memory_clock": 3201},
    supported_clocks={"core_clock": list(range(345, 1981, 15)), "memory_clock": [2201, 3201]},
    clock_events=1,
    ecc=1,
    pending_ecc=1,
    compute_mode=0,
)


def value(name, given):
    return request.entries({name: given})[0].values.get(name)


@pytest.mark.parametrize(
    ("name", "spellings", "meant"),
    [
        ("power_limit", [300, 300.0, "300", "300W", " 300 w"], "300 W"),
        ("power_limit", ["80%", "80 %", "80.0%"], "80%"),
        ("core_clock", [1410, "1410", "1410 MHz", [1410], [1410, "1410"]], "1410 MHz"),
        ("core_clock", ["1200-1410", "1200,1410", "1200 - 1410 MHz", [1200, 1410]], "1200-1410 MHz"),
        ("ecc", [False, "false", "off", "No", 0, "disabled"], "off"),
        ("compute_mode", ["exclusive", "EXCLUSIVE_PROCESS"], "exclusive"),
        ("memory_clock", ["default", "", [], "Default"], request.RESTORE),
        ("compute_mode", ["default", ""], request.RESTORE),
        ("ecc", [None], None),
    ],
)
def test_the_spellings_of_a_value_mean_the_same(name, spellings, meant):
    assert {value(name, each) for each in spellings} == {meant}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("power_limit", [True, False, -5, 0, "0%", "lots", "3 00", [300], {"watts": 300}, float("nan"), 1e30, "300kW"]),
        ("core_clock", [True, False, "1410-1200", "1200 1410", [1, 2, 3], [None], 1410.5, "unlocked", ["", 5]]),
        ("ecc", ["maybe", 2, []]),
        ("compute_mode", [True, 3, "exclusive_thread", "DEFAULT", "Default"]),
    ],
)
def test_what_is_no_value_is_refused_with_the_forms_that_are(name, values):
    for each in values:
        with pytest.raises(Refused, match=rf"Entry 1 of the GPU settings cannot be used: {name} must be .*, not "):
            value(name, each)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([{"ecc": True}, {"powerlimit": 3}], "Entry 2 .* 'powerlimit' is unknown. The keys are: gpus, device_filter"),
        ([{"gpus": [0]}], "it has no setting"),
        ([{"gpus": [], "ecc": True}], "gpus is empty"),
        (False, "must be a mapping"),
        ("300", "must be a mapping"),
        ("{power_limit: 1, power_limit: 2}", "The GPU settings cannot be used"),
    ],
)
def test_a_wrong_entry_is_named(given, words):
    with pytest.raises(Refused, match=words):
        request.entries(given)


def test_text_from_the_command_line_is_read_as_yaml():
    assert request.entries("{power_limit: 80%, ecc: off}") == request.entries([{"power_limit": "80%", "ecc": False}])
    assert [request.entries(each) for each in ("", "[]", "{}", "default", [], {})] == [[]] * 6


@pytest.mark.parametrize(
    ("name", "given", "gpu", "words"),
    [
        ("power_limit", 701, H200, "its range is 200 W to 700 W"),
        ("power_limit", "20%", H200, "that is 140 W of its default 700 W, and its range is 200 W to 700 W"),
        ("power_limit", 300, replace(H200, power_range=None), "no power limit"),
        ("core_clock", "300-1410", H200, "its range is 345 to 1980 MHz"),
        ("core_clock", 1000, replace(H200, architecture="pascal"), "only from Volta on"),
        ("core_clock", 1000, replace(H200, is_vgpu=True), "it is a vGPU"),
        ("memory_clock", 3201, H200, "not on Hopper"),
        ("memory_clock", 3000, replace(H200, architecture="blackwell"), "only 2201, 3201 MHz"),
        ("ecc", True, replace(H200, ecc=None), "no ECC mode"),
        ("compute_mode", "exclusive", replace(H200, mig=True), "MIG mode"),
        ("compute_mode", "prohibited", replace(H200, on_vgpu_host=True), "vGPU host"),
    ],
)
def test_what_a_gpu_cannot_have_is_refused(name, given, gpu, words):
    with pytest.raises(Refused, match=words):
        kinds.resolve(name, value(name, given), gpu)


def test_any_power_limit_that_is_taken_can_be_recorded_and_lies_in_the_range():
    chance, taken = random.Random(1), 0
    for _round in range(500):
        gpu = replace(H200, default_power=chance.randint(200000, 700000), power_range=[200400, 699600])
        given = value("power_limit", f"{chance.uniform(1, 800):.{chance.randint(0, 3)}f}{chance.choice(['', '%'])}")
        assert shapes.fault({"power_limit": given}, record_types.GpuValues) is None
        try:
            watts = float(kinds.resolve("power_limit", given, gpu).removesuffix(" W"))
        except Refused:
            continue
        taken += 1
        assert 200.4 <= watts <= 699.6
    assert taken > 100
