"""gridd.conf, and the licence status."""

import random

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.vgpu import gridd, guest, licence


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"FeatureType=1\n"),
        (b"#FeatureType=0\n# caf\xe9", b"#FeatureType=0\n# caf\xe9\nFeatureType=1\n"),
        (b"\xef\xbb\xbffeaturetype = 0\r\nA=b\r\n", b"\xef\xbb\xbfFeatureType=1\r\nA=b\r\n"),
        (b" FeatureType = 1 \nEnableUI=TRUE\n", b" FeatureType = 1 \n"),
        (b"FeatureType=2\nFeatureTypes=3\nFeatureType=4", b"FeatureType=1\nFeatureTypes=3\nFeatureType=1"),
    ],
)
def test_only_the_named_settings_change(before, after):
    assert gridd.edit(before, {"FeatureType": "1", "EnableUI": None}) == after


def test_an_edit_takes_effect_keeps_comments_and_is_stable():
    chance = random.Random(5)
    for _round in range(300):
        lines = chance.choices(["# A=1", "A=1", "a = 2", "B=", "C=x=y", "", "junk"], k=chance.randrange(7))
        content = chance.choice(["\n", "\r\n"]).join(lines).encode()
        wanted = {name: chance.choice(["1", "x y", "", None]) for name in chance.sample("ABD", 2)}
        edited = gridd.edit(content, wanted)
        assert {name: gridd.get(edited, name) for name in wanted} == wanted
        assert all(edited.count(kept) == content.count(kept) for kept in (b"# A=1", b"C=x=y", b"junk"))
        assert gridd.edit(edited, wanted) == edited


def test_settings_get_the_daemons_spelling():
    assert gridd.parse({"enableui": False, "featuretype": "4"}, 4) == {"EnableUI": "FALSE", "FeatureType": "4"}


@pytest.mark.parametrize(
    ("given", "feature_type", "cause"),
    [
        ({"A B": 1}, None, "not the name"),
        ({"A": "1\nB=2"}, None, "one line"),
        ({"A": [1]}, None, "one line"),
        ({"FEATURETYPE": 2}, 1, "given twice"),
        ({}, 3, r"none of 0 \(unlicensed\), 1"),
        ({}, True, "none of"),
    ],
)
def test_bad_settings_are_named(given, feature_type, cause):
    with pytest.raises(GpuError, match=cause):
        gridd.parse(given, feature_type)


def report(*gpus):
    blocks = (
        f"GPU 00000000:0{index}:00.0\n    Virtualization Mode : {mode}\n\n"
        + (f"    vGPU Software Licensed Product\n        License Status    : {status}\n" if status else "")
        for index, (mode, status) in enumerate(gpus)
    )
    return "\n======NVSMI LOG======\n\nAttached GPUs : 2\n" + "\n".join(blocks)


@pytest.mark.parametrize(
    ("gpus", "lacking"),
    [
        ([("VGPU", "Licensed (Expiry: N/A)"), ("VGPU", "Licensed")], None),
        ([("VGPU", "Licensed"), ("Pass-Through", "N/A"), ("Pass-Through", None)], None),
        ([("VGPU", "Licensed"), ("VGPU", "Unlicensed (Restricted)")], "01:00.0 is Unlicensed (Restricted)"),
        ([("VGPU", "Not Licensed")], "is Not Licensed"),
        ([("VGPU", None), ("VGPU", "Licensed")], "00:00.0 is without a licence status"),
        ([("None", None)], "no GPU that takes a licence"),
    ],
)
def test_every_vgpu_must_be_licensed(gpus, lacking):
    found = licence.lacking(report(*gpus))
    assert found is None if lacking is None else found.endswith(lacking)


@pytest.mark.parametrize(("has_token", "expected"), [(False, b"FeatureType=1\n"), (True, None)])
def test_only_the_first_token_turns_licensing_on(tmp_path, monkeypatch, has_token, expected):
    monkeypatch.setattr(guest, "CONFIG", str(tmp_path / "gridd.conf"))
    monkeypatch.setattr(guest, "TOKEN_FOLDER", str(tmp_path))
    (tmp_path / "gridd.conf").write_text("FeatureType=0\n")
    if has_token:
        (tmp_path / guest.TOKEN_NAME).write_text("token")
    assert guest._wanted_files(guest.Request(None, "token", {}, 0))[0].get(guest.CONFIG) == expected
