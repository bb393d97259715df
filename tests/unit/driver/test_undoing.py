"""What an uninstall does to files that others have changed since."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import leftovers
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import backups, records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import dkms, initramfs, nouveau
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import config as toolkit_config

CONFIG = b'\xef\xbb\xbf[nvidia-container-runtime]\r\nmode = "auto"  # usual\r\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(toolkit, "CONFIG", str(tmp_path / "config.toml"))
    (tmp_path / "config.toml").write_bytes(CONFIG)
    return tmp_path / "config.toml"


def change(settings):
    toolkit_config.plan(settings)[0].apply()


def undo():
    toolkit_config.plan_undo().apply()
    plan = backups.plan_restore(backups.TOOLKIT)
    plan.apply()
    return plan.warnings


def test_several_changes_of_ours_are_undone_to_the_byte(config):
    change({toolkit_config.MODE: "cdi"})
    change({toolkit.ACCEPT_MOUNTS: True, toolkit_config.DRIVER_ROOT: "/opt/driver"})
    assert not undo() and config.read_bytes() == CONFIG
    assert not list((config.parent / "state").iterdir())


def test_an_edit_between_two_of_ours_survives(config):
    change({toolkit_config.MODE: "cdi"})
    config.write_bytes(config.read_bytes() + b"# mine\r\n")
    change({toolkit.ACCEPT_MOUNTS: True})
    assert undo()
    assert toolkit.parse_config(config.read_bytes()) == toolkit.parse_config(CONFIG)
    assert config.read_bytes().endswith(b"# usual\r\n# mine\r\n")


def test_a_setting_of_ours_that_somebody_changed_is_theirs(config):
    change({toolkit_config.MODE: "cdi"})
    config.write_bytes(config.read_bytes().replace(b'"cdi"', b'"legacy"'))
    undo()
    assert config.read_bytes() == CONFIG.replace(b'"auto"', b'"legacy"')


def test_a_failed_rebuild_of_the_initramfs_is_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(nouveau, "BLACKLIST", str(tmp_path / "ours.conf"))
    monkeypatch.setattr(nouveau, "LEAVING", str(tmp_path / "ours.leaving"))
    (tmp_path / "ours.conf").touch()
    monkeypatch.setattr(initramfs, "REBUILDS", [("false",)])
    with pytest.raises(GpuError):
        nouveau.plan_undo().apply()
    monkeypatch.setattr(initramfs, "REBUILDS", [("touch", str(tmp_path / "rebuilt"))])
    nouveau.plan_undo().apply()
    assert [path.name for path in tmp_path.iterdir()] == ["rebuilt"]


def test_build_tools_stay_for_another_dkms_module(config, tmp_path, monkeypatch):
    monkeypatch.setattr(dkms, "TREES", str(tmp_path / "dkms"))
    (tmp_path / "dkms/lustre").mkdir(parents=True)
    records.PACKAGES.save({"packages": ["dpkg"], "named": ["dpkg"]})
    plan = leftovers.plan_of_driver()
    assert not plan.steps and "lustre" in plan.warnings[0]
