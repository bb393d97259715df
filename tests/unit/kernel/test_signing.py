"""Which key signs a module, and what is done about one that is not trusted. mokutil is a script; openssl is real."""

import os
import subprocess

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import system
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.file import runfile
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import Wish
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import pci, signing
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu.signing import Key
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import secure_boot

T4 = [pci.Device("0000:01:00.0", 0x1EB8)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("LOCKDOWN", "SIGNATURES_ENFORCED", "DKMS_SETTINGS"):
        monkeypatch.setattr(signing, name, str(tmp_path / name))
    (tmp_path / "SIGNATURES_ENFORCED").write_text("Y")
    monkeypatch.setattr(signing, "USUAL_KEY", Key(str(tmp_path / "key"), str(tmp_path / "certificate")))
    monkeypatch.setattr(system, "os_release", lambda: {"ID": "debian"})
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    mokutil(tmp_path, "is not enrolled")
    return tmp_path


def mokutil(folder, answer):
    (folder / "mokutil").write_text(f'#!/bin/sh\necho "$2 {answer}"; exit 1\n')
    (folder / "mokutil").chmod(0o755)


def give_key(folder):
    (folder / "key").touch()
    (folder / "certificate").touch()


def test_dkms_settings_outrank_the_systems_key_and_the_last_one_wins(folder, monkeypatch):
    monkeypatch.setattr(system, "os_release", lambda: {"ID": "ubuntu"})
    (folder / "DKMS_SETTINGS").write_text('# mok_signing_key="/commented"\n')
    assert signing.dkms_key() == signing.UBUNTU_KEY
    (folder / "DKMS_SETTINGS").write_text("mok_signing_key=/first\r\nmok_certificate='/a b/$kernelver.der'\r\n")
    (folder / "DKMS_SETTINGS.d").mkdir()
    (folder / "DKMS_SETTINGS.d/own.conf").write_text('mok_signing_key="/second"  # ours\n')
    assert signing.dkms_key() == Key("/second", f"/a b/{os.uname().release}.der")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("is not enrolled", "it does not trust"),
        ("is already in the enrollment request", "waiting to be enrolled"),
        ("is blocked in dbx", "the firmware forbids"),
        ("EFI variables are not supported on this system", "cannot tell"),
    ],
)
def test_a_key_that_is_not_trusted_is_refused_by_cause(folder, answer, message):
    give_key(folder)
    mokutil(folder, answer)
    with pytest.raises(GpuError, match=message):
        secure_boot.plan(secure_boot.Request())
    assert not secure_boot.plan(secure_boot.Request(check=False)).steps
    mokutil(folder, "is already enrolled")
    assert not secure_boot.plan(secure_boot.Request()).steps


def test_a_new_key_can_sign_only_modules_and_a_failed_import_is_told(folder):
    with pytest.raises(GpuError, match="mokutil --import") as raised:
        secure_boot.plan(secure_boot.Request(password="secret")).apply()
    assert "secret" not in str(raised.value)
    argv = ["openssl", "x509", "-inform", "DER", "-noout", "-text", "-in", folder / "certificate"]
    assert "Code Signing, 1.3.6.1.4.1.2312.16.1.2" in subprocess.check_output(argv, text=True)


def test_a_certificate_without_its_key_is_not_overwritten(folder):
    (folder / "certificate").write_text("theirs")
    with pytest.raises(GpuError, match="Only one of"):
        secure_boot.plan(secure_boot.Request(password="secret"))


@pytest.mark.parametrize("password", ["two\nlines", "naïve", "x" * 257])
def test_a_password_that_cannot_be_typed_at_the_console_is_refused(password):
    with pytest.raises(GpuError, match="printable ASCII"):
        secure_boot.Request.of({"mok_password": password, "secure_boot_check": True, "allow_disruption": False})


def test_a_runfile_is_given_only_a_key_that_exists_and_only_options_that_it_knows(folder):
    assert runfile.options(T4, Wish(), "580.142") == ["--kernel-module-type=open"]
    give_key(folder)
    assert runfile.options(T4, Wish(), "550.54.15") == [
        "-m=kernel-open",
        f"--module-signing-secret-key={folder}/key",
        f"--module-signing-public-key={folder}/certificate",
    ]
