"""What other programs install has to be on the disk before a run goes on, and a module that was lost is rebuilt."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import dkms

VERSION, RELEASE = "580.178.04", "6.12.1-amd64"
# As in DKMS 2.8.7 and later: a step counts as done if its file is there, whole or not, and nothing is ever synced.
DKMS = f"""
echo "dkms $*" >> calls
case $1 in
remove) rm -f built installed ;;
install)
    test ! -e installed || exit 0
    test ! -e broken || exit 10
    test -e built || echo {VERSION} > built
    cp built installed ;;
esac
"""
PROGRAMS = {"dkms": DKMS, "modinfo": "test -s installed && cat installed", "sync": 'echo "sync $*" >> calls'}


@pytest.fixture
def node(tmp_path, monkeypatch):
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / f"nvidia-{VERSION}").mkdir()
    (tmp_path / f"nvidia-{VERSION}/dkms.conf").touch()
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(dkms, "SOURCES", str(tmp_path))
    monkeypatch.setattr(dkms, "TREES", str(tmp_path / "trees"))
    return tmp_path


def calls(node):
    return [line.split() for line in (node / "calls").read_text().splitlines()]


@pytest.mark.parametrize("by_the_package", [True, False])
def test_a_new_module_is_flushed_to_the_disk(node, by_the_package):
    if by_the_package:
        (node / "installed").write_text(VERSION)
    assert dkms.ensure_built(VERSION, RELEASE).version == VERSION
    assert [call[:2] for call in calls(node)[-1:]] == [["sync", "--file-system"]]
    assert {"/usr", "/etc", "/var/lib"} <= set(calls(node)[-1])
    assert not any("remove" in call for call in calls(node))


def test_a_module_that_a_power_cut_left_empty_is_built_again(node):
    (node / "built").touch()
    (node / "installed").touch()
    assert dkms.ensure_built(VERSION, RELEASE).version == VERSION


def test_a_build_that_fails_is_not_repeated(node):
    (node / "broken").touch()
    with pytest.raises(GpuError, match="DKMS built no module"):
        dkms.ensure_built(VERSION, RELEASE)
    assert [call[:2] for call in calls(node)] == [["dkms", "install"]]
