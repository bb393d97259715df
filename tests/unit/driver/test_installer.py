"""What NVIDIA's installer and DKMS are given, and when they are not tried. Both are scripts of the test's own."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.file import installer
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.installed import GUEST
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import kmod, signing
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import compiler, dkms


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for owner, name in ((compiler, "KERNEL_BANNER"), (signing, "LOCKDOWN"), (signing, "SIGNATURES_ENFORCED")):
        monkeypatch.setattr(owner, name, str(tmp_path / name))
    monkeypatch.setattr(installer, "WORK_PARENTS", (str(tmp_path),))
    monkeypatch.setattr(compiler, "CONFIGS", ())
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CC", raising=False)
    return tmp_path


def program(path, text=""):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("built_by", "own", "expected"),
    [
        ("x86_64-linux-gnu-gcc-98 (Ubuntu 98.3.0-1ubuntu1~22.04) 98.3.0", None, "x86_64-linux-gnu-gcc-98"),
        ("gcc-98 (Debian 98.2.0-14) 98.2.0", None, "gcc-98"),
        ("gcc-98 (Debian 98.2.0-14) 98.2.0", "clang", "clang"),
        ("gcc-99 (Debian 99.2.0-14) 99.2.0", None, ""),
        ("gcc (GCC) 11.4.1 20231218 (Red Hat 11.4.1-3)", None, ""),
    ],
)
def test_a_runfile_builds_with_the_kernels_compiler(folder, monkeypatch, built_by, own, expected):
    (folder / "KERNEL_BANNER").write_text(f"Linux version 6.8.0-52 (buildd@host) ({built_by}, GNU ld 2.38) #53 SMP")
    program(folder / "gcc-98")
    program(folder / "x86_64-linux-gnu-gcc-98")
    program(folder / "driver.run", 'printf %s "$CC" > compiler')
    if own:
        monkeypatch.setenv("CC", own)
    installer._run(str(folder / "driver.run"), str(folder))
    assert os.path.basename((folder / "compiler").read_text()) == expected


@pytest.mark.parametrize(
    ("name", "lax", "strict"),
    [
        ("LOCKDOWN", "[none] integrity confidentiality", "none [integrity] confidentiality"),
        ("SIGNATURES_ENFORCED", "N", "Y"),
    ],
)
def test_a_runfile_is_refused_where_its_module_could_not_load(folder, name, lax, strict):
    (folder / name).write_text(lax)
    installer.preflight_runfile(GUEST)
    (folder / name).write_text(strict)
    with pytest.raises(GpuError, match=r"only signed modules.*nvidia_vgpu_guest_src"):
        installer.preflight_runfile(GUEST)


def test_a_runfile_is_refused_where_it_has_no_place_to_run(folder, monkeypatch):
    monkeypatch.setattr(installer, "WORK_PARENTS", (str(folder / "absent"),))
    with pytest.raises(GpuError, match="the installer cannot run"):
        installer.preflight_runfile(GUEST)


def test_dkms_is_asked_for_this_driver_by_name(folder, monkeypatch):
    calls = folder / "calls"
    for tree in ("nvidia-srv-580.65.06", "nvidia-570.1", "zfs-2.2"):
        (folder / tree).mkdir()
        (folder / tree / "dkms.conf").touch()
    program(folder / "dkms", f'echo "$*" >> {calls}')
    monkeypatch.setattr(dkms, "SOURCES", str(folder))
    monkeypatch.setattr(kmod, "on_disk", lambda _: kmod.Module("580.65.06", "open") if calls.exists() else None)
    dkms.ensure_built("580.65.06")
    assert calls.read_text() == f"install nvidia-srv/580.65.06 -k {os.uname().release}\n"
