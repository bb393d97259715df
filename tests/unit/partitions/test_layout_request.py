"""Layouts and upstream config files become entries, and entries find their GPUs."""

import json
import textwrap

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import request

A100, T4 = 0x20B0, 0x1EB8
GPUS = [pci.Device("0000:3b:00.0", T4), pci.Device("0000:07:00.0", A100), pci.Device("0000:0f:00.0", A100)]
UUID = "GPU-0a1b2c3d-0000-4000-8000-00000000000f"
MIG_FILE = """\
version: v1
mig-configs:
  off:
    - devices: all
      mig-enabled: false
  mixed:
    - &halves
      device-filter: ["0x20B010DE", 0x20B210DE]
      devices: all
      mig-enabled: true
      mig-devices: {"3g.20gb": 2, 1g.5gb: 0}
    - <<: *halves
      devices: [1, 7]
      mig-devices:
        1g.5gb+me: 1
"""
MIXED = [
    request.Entry(None, (A100, 0x20B2), {"3g.20gb": 2}, strict=False),
    request.Entry(("1", "7"), (A100, 0x20B2), {"1g.5gb+me": 1}, strict=False),
]
CONFIG_MAP = "kind: ConfigMap\ndata:\n  config.yaml: |\n" + textwrap.indent(MIG_FILE, "    ")


def mig(text):
    return request.mig_entries(yaml.safe_load(text), None, None)


def resolved(entries, **more):
    found = request.resolve(entries, GPUS, {"0000:0f:00.0": UUID}, **more)
    return {address[5:7]: entry.counts for address, entry in found.items()}


@pytest.mark.parametrize("nothing", [None, [], {}, "", " "])
def test_nothing_declared_is_nothing_managed(nothing):
    assert request.resolve(request.vgpu_entries(nothing, "", ""), GPUS, {}) == {}


@pytest.mark.parametrize(
    "text",
    [
        "[{gpus: all, profiles: {3g.20gb: 2}}]",
        "{gpus: [ALL], enabled: 'yes', profiles: {' 3g.20gb ': '2', 1g.5gb: 0}}",
        "{3g.20gb: 2}",
        "[{3g.20gb: 2.0}]",
        "[3g.20gb, 3G.20GB]",
        "{profiles: '3g.20gb, 3g.20gb'}",
        """'[{"profiles": {"3g.20gb": 2}}]'""",
    ],
)
def test_ways_to_write_one_layout(text):
    assert mig(text) == [request.Entry(None, (), {"3g.20gb": 2})]


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ("0", ("0",)),
        ("'0, 02,0'", ("0", "2")),
        ("['00000000:0F:00.0', 3b:00.0]", ("0000:0f:00.0", "0000:3b:00.0")),
        (UUID.upper(), (UUID,)),
    ],
)
def test_ways_to_name_gpus(gpus, expected):
    assert mig(f"gpus: {gpus}\nenabled: 'False'") == [request.Entry(expected, (), {}, enabled=False)]


@pytest.mark.parametrize("text", ["0x20B010DE", "['0x20b010de']", "'548409566'", "20B010DE", "10de:20b0", "0x20b0"])
def test_ways_to_write_a_filter(text):
    assert mig(f"device_filter: {text}\nprofiles: {{}}")[0].device_ids == (A100,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpus: [0000:07:00.0]\nprofiles: {}", "420.0 is not a GPU.*in quotes"),
        ("{gpus: [all, 1], profiles: {}}", "all by itself"),
        ("{gpus: [], profiles: {}}", "gpus is empty"),
        ("{gpus: , profiles: {}}", "an empty value is not a GPU"),
        ("{gpus: true, profiles: {}}", "True is not a GPU"),
        ("{gpu: 0}", "'gpu' is unknown. The keys are: gpus, device_filter, profiles, enabled"),
        ("{0: {1g.5gb: 1}}", "the key 0 is unknown"),
        ("[{enabled: true}, {gpus: 0}]", "Entry 2 of the MIG layout.*no profiles"),
        ("[{}]", "at least one key"),
        ("false", "must be a mapping"),
        ("{1g.5gb: -1}", "from 0 to 256, not -1"),
        ("{1g.5gb: 1000000000000}", "from 0 to 256"),
        ("{1g.5gb: 1.5}", "whole number"),
        ("{1g.5gb: yes}", "whole number"),
        ("{1g.5gb: 1, 1G.5GB: 2}", "twice"),
        ("{profiles: [{1g.5gb: 1}]}", "a mapping in profiles is not a name"),
        ("{enabled: maybe}", "true or false"),
        ("{enabled: false, profiles: {1g.5gb: 1}}", "turns MIG off"),
        ("{device_filter: 2330, profiles: {}}", "2330 is not a filter.*in quotes"),
        ("{device_filter: '0x10DE20B0', profiles: {}}", "not a filter for NVIDIA GPUs"),
    ],
)
def test_a_bad_layout_is_refused_with_the_cause(text, cause):
    with pytest.raises(GpuError, match=cause):
        mig(text)


def test_a_vgpu_layout_has_types_and_no_mode():
    assert request.vgpu_entries(["GRID T4-2Q"], None, None) == [request.Entry(None, (), {"GRID T4-2Q": 1})]
    with pytest.raises(GpuError, match="'enabled' is unknown"):
        request.vgpu_entries({"types": {}, "enabled": False}, None, None)


@pytest.mark.parametrize(
    "text",
    [
        MIG_FILE,
        "\ufeff" + MIG_FILE.replace("\n", "\r\n"),
        f"%YAML 1.1\n---\n{MIG_FILE}...\n",
        json.dumps(yaml.safe_load(MIG_FILE), indent="\t"),
        CONFIG_MAP,
        f"# all of it\n---\nkind: ServiceAccount\n--- # ours\n{CONFIG_MAP}---\n",
        json.dumps({"kind": "List", "items": [yaml.safe_load(CONFIG_MAP)]}),
    ],
    ids=["plain", "windows", "markers", "json", "configmap", "manifests", "list"],
)
def test_ways_to_save_a_config_file(text):
    assert request.mig_entries(None, text, "Mixed") == MIXED


def test_a_config_needs_no_name_if_it_is_alone_or_the_default():
    def counts(*names):
        configs = {name: [{"devices": "all", "vgpu-devices": {name: 1}}] for name in names}
        return request.vgpu_entries([], json.dumps({"version": "v1", "vgpu-configs": configs}), None)[0].counts

    assert counts("T4-2Q") == {"T4-2Q": 1}
    assert counts("T4-2Q", "default") == {"default": 1}
    with pytest.raises(GpuError, match=r"name one\. Its configs are: T4-2Q, T4-4Q"):
        counts("T4-2Q", "T4-4Q")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing or empty"),
        ("/etc/mig.yaml", "no mig-configs"),
        (MIG_FILE.replace("mixed", "other"), "no config named 'mixed'. Its configs are: off, other"),
        (MIG_FILE.replace("mig-configs", "vgpu-configs"), "a file of vgpu-device-manager"),
        (MIG_FILE.replace("v1", "v2"), "must be v1"),
        (MIG_FILE.replace("      mig-enabled: true\n", ""), "Entry 1 of the MIG config mixed.*no mig-enabled"),
        (MIG_FILE.replace("device-filter", "device_filter"), "'device_filter' is unknown"),
        (MIG_FILE.replace("[1, 7]", "['07:00.0']"), "list of indexes"),
        (f"{MIG_FILE}---\n{MIG_FILE}", "2 times"),
        ("a: 1\n---\nb: 1\n c: 2\n", "line 4"),
        ("[" * 5000, "nested deeper"),
        ("#" * 2_000_000, "larger than"),
        ("---\n" * 500, "100 documents"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(GpuError, match=cause):
        request.mig_entries(None, text, "mixed")


def test_a_layout_and_a_file_exclude_each_other():
    with pytest.raises(GpuError, match="Give one of them"):
        request.mig_entries({"1g.5gb": 1}, MIG_FILE, "off")


def test_in_a_file_the_last_match_wins_and_absent_indexes_are_skipped():
    assert resolved(MIXED) == {"07": {"3g.20gb": 2}, "0f": {"1g.5gb+me": 1}}
    assert resolved(MIXED[::-1]) == {"07": {"3g.20gb": 2}, "0f": {"3g.20gb": 2}}


@pytest.mark.parametrize("name", ["1", "0f:00.0", UUID])
@pytest.mark.parametrize("step", [1, -1])
def test_in_a_layout_the_most_specific_entry_wins(name, step):
    entries = mig(f"[{{gpus: '{name}', profiles: a}}, {{device_filter: 0x20B010DE, profiles: b}}, {{profiles: c}}]")
    assert resolved(entries[::step]) == {"07": {"b": 1}, "0f": {"a": 1}, "3b": {"c": 1}}


def test_an_entry_for_another_model_may_name_gpus_that_this_node_lacks():
    entries = mig("[{gpus: [0, 7], device_filter: 0x233010DE, profiles: a}, {gpus: 0, profiles: b}]")
    assert resolved(entries) == {"07": {"b": 1}}


def test_a_subsystem_id_tells_boards_of_one_chip_apart():
    boards = {"0000:07:00.0": 0x134F10DE, "0000:0f:00.0": 0x146310DE}
    entries = mig(
        "[{device_filter: ['0x20B010DE:0x146310DE', 0x1EB810DE], profiles: a}, {device_filter: 20b0, profiles: b}]"
    )
    assert resolved(entries, subsystem_of=boards.__getitem__) == {"07": {"b": 1}, "0f": {"a": 1}, "3b": {"a": 1}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"[{{gpus: 1, profiles: a}}, {{gpus: {UUID}, profiles: b}}]", "Entries 1 and 2 .* 0000:0f:00.0"),
        ("[{profiles: a}, {profiles: b}]", "Entries 1 and 2"),
        ("{gpus: 3, profiles: a}", f"GPU 3, which is not on this node.*1: 0000:0f:00.0 .0x20B010DE, {UUID}"),
        ("{device_filter: 0x233010DE, profiles: a}", "No entry .* 2: 0000:3b:00.0 .0x1EB810DE"),
    ],
)
def test_a_layout_that_does_not_suit_the_node_is_refused(text, cause):
    with pytest.raises(GpuError, match=cause):
        resolved(mig(text))
