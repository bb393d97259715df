"""SELinux's booleans and labels, against a folder in place of selinuxfs and scripts in place of its tools."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import files, selinux_labels
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import selinux
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel.selinux import NARROW, WIDE

SETSEBOOL = '[ "$1" = -P ] && if [ "$3" = on ]; then echo 1 1; else echo 0 0; fi > {folder}/booleans/$2'


@pytest.fixture
def policy(tmp_path, monkeypatch):
    (tmp_path / "booleans").mkdir()
    (tmp_path / "enforce").write_text("1")
    for name, text in (("setsebool", SETSEBOOL), ("restorecon", 'echo "$1" >> {folder}/restored')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text.format(folder=tmp_path)}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(selinux_labels, "SELINUX", str(tmp_path))
    monkeypatch.setattr(selinux_labels, "SEARCH_PATH", str(tmp_path))
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    return tmp_path


def give(policy, booleans):
    for name, value in booleans.items():
        (policy / "booleans" / name).write_text(f"{value} {value}")


def turned_on(policy):
    return [path.name for path in (policy / "booleans").iterdir() if path.read_text().startswith("1")]


@pytest.mark.parametrize(("names", "chosen"), [((NARROW, WIDE), NARROW), ((WIDE,), WIDE)])
def test_the_narrowest_boolean_is_turned_on_and_off_again(policy, names, chosen):
    give(policy, dict.fromkeys(names, 0))
    assert not selinux.plan(None).steps
    plan = selinux.plan(True)
    assert not turned_on(policy) and bool(plan.warnings) == (chosen == WIDE)
    plan.apply()
    assert turned_on(policy) == [chosen] and not selinux.plan(True).steps
    selinux.plan(False).apply()
    assert not turned_on(policy) and not selinux.records.SELINUX.exists()


def test_a_boolean_that_was_on_stays_on(policy):
    give(policy, {NARROW: 0, WIDE: 1})
    assert not selinux.plan(True).steps and not selinux.plan_undo().steps


def test_a_policy_without_them_is_refused_and_a_node_without_selinux_is_not(policy):
    with pytest.raises(GpuError, match="container-selinux"):
        selinux.plan(True)
    (policy / "enforce").unlink()
    plan = selinux.plan(True)
    assert not plan.steps and not plan.warnings


def test_what_is_new_gets_the_policys_label_under_its_final_name(policy):
    files.write(str(policy / "new/file"), b"")
    assert (policy / "restored").read_text().split() == [str(policy / "new"), str(policy / "new/file")]


def test_a_replaced_file_keeps_its_label(policy, monkeypatch):
    monkeypatch.setattr(selinux_labels, "ATTRIBUTE", "user.label")
    (policy / "file").touch()
    try:
        os.setxattr(policy / "file", "user.label", b"chosen_t")
    except OSError:
        pytest.skip("The temporary folder takes no extended attributes.")
    files.write(str(policy / "file"), b"new")
    assert os.getxattr(policy / "file", "user.label") == b"chosen_t" and not (policy / "restored").exists()
