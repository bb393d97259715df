"""Module parameters: the forms that are taken, and the files that they become."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import initramfs, module_params
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel.module_params import HEADER, Wanted

LINE = 'options nvidia NVreg_A=1 NVreg_B="x=1; y=2"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "modprobe.d").mkdir()
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(module_params, "FOLDERS", (str(tmp_path / "modprobe.d"),))
    for name, path in (("FILE", "modprobe.d/ours.conf"), ("NOTE", "note"), ("LOADED", "module")):
        monkeypatch.setattr(module_params, name, str(tmp_path / path))
    monkeypatch.setattr(initramfs, "REBUILDS", [("true",)])
    return tmp_path / "modprobe.d"


def apply(params, file=None):
    plan = module_params.plan(Wanted.of(params, file and str(file)))
    plan.apply()
    return plan


@pytest.mark.parametrize(
    "params",
    [
        {"NVreg_A": True, "NVreg_B": "x=1; y=2"},
        {"nvidia": {"NVreg_A": "1", "NVreg_B": "x=1; y=2"}},
        'NVreg_A=1 NVreg_B="x=1; y=2"',
        "\ufeffNVreg_A=1\r\nNVreg_B='x=1; y=2'\r\n",
        ["NVreg_A=1", 'NVreg_B="x=1; y=2"'],
        LINE.strip(),
        "\ufeff" + LINE.replace('"', "'").replace("\n", "\r\n"),
    ],
)
def test_every_form_gives_the_same_line(params):
    assert Wanted.of(params).content.removeprefix(HEADER) == LINE


@pytest.mark.parametrize(("params", "content"), [(None, None), (" \n", None), ({}, ""), ([], "")])
def test_empty_text_is_unmanaged_and_an_empty_collection_removes(params, content):
    assert Wanted.of(params).content == content


@pytest.mark.parametrize(
    ("params", "file", "message"),
    [
        ({"NVreg_A": "1\ninstall nvidia /bin/false"}, None, "NAME=VALUE"),
        ({"NVreg_A": [1]}, None, "a number or text"),
        ({"nouveau": {"modeset": 0}}, None, "not one of NVIDIA's modules"),
        ({"nvidia": {"deeper": {"NVreg_A": 1}}}, None, "a number or text"),
        ("blacklist nouveau", None, "name a file of your own"),
        ('NVreg_A="open', None, "NAME=VALUE"),
        (7, None, "Give a dictionary"),
        ("NVreg_A=1", "/etc/nvidia.conf", "would not read"),
        ("NVreg_A=1", "/etc/modprobe.d/nvidia", "would not read"),
        pytest.param("a=1 " * 20000, None, "limit of 65536", id="long"),
    ],
)
def test_bad_parameters_are_refused_by_cause(params, file, message):
    with pytest.raises(GpuError, match=message):
        Wanted.of(params, file)


@pytest.mark.parametrize("earlier", [None, "# theirs\n"])
def test_a_named_file_is_kept_by_the_run_after_a_failed_rebuild(folder, monkeypatch, earlier):
    named = folder / "nvidia.conf"
    if earlier:
        named.write_text(earlier)
    monkeypatch.setattr(initramfs, "REBUILDS", [("false",)])
    with pytest.raises(GpuError):
        apply(LINE, named)
    monkeypatch.setattr(initramfs, "REBUILDS", [("true",)])
    assert "rebuild the initramfs" in apply(LINE, named).report()["changes"]
    assert named.read_text() == LINE and not apply(LINE, named).steps
    apply({})
    assert (named.read_text() if named.exists() else None) == earlier
    assert not list((folder.parent / "state").iterdir())


@pytest.mark.parametrize("recorded", [None, "first.conf"])
def test_a_named_file_is_put_back_after_a_failed_rebuild(folder, monkeypatch, recorded):
    before = (LINE, folder / recorded) if recorded else ({},)
    named = folder / "nvidia.conf"
    named.write_text("# theirs\n")
    apply(*before)
    monkeypatch.setattr(initramfs, "REBUILDS", [("false",)])
    with pytest.raises(GpuError):
        apply(LINE, named)
    monkeypatch.setattr(initramfs, "REBUILDS", [("true",)])
    apply(*before)
    assert named.read_text() == "# theirs\n" and not apply(*before).steps


def test_parameters_move_between_files_and_a_later_edit_stays(folder):
    named = folder / "nvidia.conf"
    apply(LINE)
    apply(LINE, named)
    assert list(folder.iterdir()) == [named]
    named.write_text(LINE + "# mine\n")
    assert "stays, since it was edited" in apply({}).warnings[0]
    assert named.read_text().endswith("# mine\n")


def test_a_reload_is_pending_only_for_the_load_that_predates_a_change(folder):
    module = folder.parent / "module"
    apply("NVreg_A=1")
    module.mkdir()
    assert not module_params.awaits_reload()
    apply("NVreg_A=2")
    assert module_params.awaits_reload()
    module.rename(folder.parent / "earlier load")
    module.mkdir()
    assert not module_params.awaits_reload()
