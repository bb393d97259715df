"""What a file has besides its content survives an edit, a rollback and an undo."""

import errno
import os
import stat
import struct

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import backups, state, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import owners
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import planner
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker.daemon import DockerJournal
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.journal import Change

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
NOBODY, OPS, NO_ID = 65534, 4321, 0xFFFFFFFF
# user::rw-, user:nobody:r--, group::---, mask::r--, other::---, in the form of the kernel's posix_acl_xattr.h.
ENTRIES = ((0x01, 6, NO_ID), (0x02, 4, NOBODY), (0x04, 0, NO_ID), (0x10, 4, NO_ID), (0x20, 0, NO_ID))
NOBODY_READS = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ENTRIES)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(systemd, "UNIT_FOLDER", str(tmp_path / "units"))
    (tmp_path / "etc").mkdir()
    path = tmp_path / "etc/daemon.json"
    path.write_bytes(b"password")
    os.chown(path, 0, OPS)
    os.setxattr(path, "user.managed_by", b"puppet")
    os.setxattr(path, ACL, NOBODY_READS)
    return path


def attributes(path):
    status = os.stat(path)
    return status.st_uid, status.st_gid, status.st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_an_edit_and_its_undo_keep_the_acl_and_every_attribute(config):
    before = attributes(config)
    with backups.changing(backups.DRIVER, str(config)):
        files.write(str(config), b"edited")
    assert attributes(config) == before
    backups.plan_restore(backups.DRIVER).apply()
    assert (config.read_bytes(), attributes(config)) == (b"password", before)


def test_the_replacement_is_never_open_to_more_people_than_the_file(config, monkeypatch):
    seen = []

    def watched(call):
        def watching(descriptor, *arguments):
            call(descriptor, *arguments)
            seen.append((stat.S_IMODE(os.stat(descriptor).st_mode), ACL in os.listxattr(descriptor)))

        return watching

    for name in ("fchown", "fchmod", "setxattr"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    files.write(str(config), b"edited")
    assert set(seen) == {(0o600, False), (0o640, True)}


def test_a_file_without_an_acl_does_not_get_its_folders(config):
    os.removexattr(config, ACL)
    config.chmod(0o640)
    os.setxattr(config.parent, DEFAULT_ACL, NOBODY_READS)
    before = attributes(config)
    files.write(str(config), b"edited")
    assert attributes(config) == before


def test_a_file_that_is_made_private_loses_its_acl(config):
    files.write(str(config), b"secret", 0o600)
    assert stat.S_IMODE(config.stat().st_mode) == 0o600 and os.listxattr(config) == ["user.managed_by"]


def test_a_file_whose_attributes_cannot_be_kept_is_not_replaced(config, monkeypatch):
    def refuse(*_arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "setxattr", refuse)
    with pytest.raises(GpuError, match=r"user\.managed_by.*left as it was"):
        files.write(str(config), b"edited")
    assert config.read_bytes() == b"password" and os.listdir(config.parent) == [config.name]


@pytest.mark.parametrize("new", [b"edited", None])
def test_a_rollback_from_the_stored_journal_keeps_them(config, new):
    before, change = attributes(config), DockerJournal(changes=[Change.of(str(config), b"password", new)])
    change.save()
    change.write()
    DockerJournal.load().restore()
    assert (config.read_bytes(), attributes(config)) == (b"password", before)


def test_a_drop_in_is_as_private_as_a_config_with_an_acl(config):
    assert planner._mode(str(config.parent / "new.toml"), str(config)) == 0o600


def test_a_definition_that_was_set_aside_comes_back_with_them(config, monkeypatch):
    monkeypatch.setattr(owners, "SET_ASIDE", str(config.parent / "set-aside/mdevctl.d"))
    before, aside = attributes(config), f"{owners.SET_ASIDE}/parent/definition"
    files.move(str(config), aside)
    assert not config.exists()
    owners._put_back(aside, str(config))
    assert attributes(config) == before


def test_a_move_to_another_file_system_keeps_them(config, monkeypatch):
    def rename(_source, _target):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "rename", rename)
    before, moved = attributes(config), config.parent / "elsewhere/moved"
    files.move(str(config), str(moved))
    assert (moved.read_bytes(), attributes(moved)) == (b"password", before) and not config.exists()


def test_a_hard_link_stays_one_file(config, tmp_path):
    other, before = tmp_path / "other", attributes(config)
    os.link(config, other)
    files.write(str(config), b"new")
    assert other.samefile(config) and (other.read_bytes(), attributes(other)) == (b"new", before)
    assert os.listdir(config.parent) == [config.name]


@pytest.mark.parametrize("after_replacing", [False, True])
def test_a_hard_link_survives_a_kill_and_the_rollback(config, tmp_path, monkeypatch, after_replacing):
    other = tmp_path / "other"
    os.link(config, other)
    change = DockerJournal(changes=[Change.of(str(config), b"password", b"new")])

    def replace(*paths):
        if after_replacing:
            os.rename(*paths)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        change.write()
    change.restore()
    assert other.samefile(config) and other.read_bytes() == b"password" and os.listdir(config.parent) == [config.name]


def test_a_link_to_a_file_that_we_created_outlasts_the_undo(config):
    link = config.parent / "link"
    link.symlink_to("absent")
    with backups.changing(backups.DRIVER, str(link)):
        files.write(str(link), b"ours")
    backups.plan_restore(backups.DRIVER).apply()
    assert link.is_symlink() and not link.exists()


def test_a_controller_without_extended_attributes_writes_a_file_again(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "listxattr")
    for content in (b"first", b"second"):
        files.write(str(tmp_path / "report.json"), content)
    assert (tmp_path / "report.json").read_bytes() == b"second"
