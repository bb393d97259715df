"""What differs between RPM systems, also on those that the lab cannot play."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands, system
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import managers, platforms
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Change, Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.platforms import NVIDIA_HOST, Platform
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.repository import Repository
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import dnf
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import headers as rpm_headers
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import manager as rpm_manager
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import sources as rpm_sources
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import install as toolkit_install
from lab import keys

OFFERS = {
    "kernel-devel": ["5.14.0-570.12.10.el9_6", "5.14.0-570.12.1.el9_6", "1:6.1.140-154.222.amzn2023"],
    "kernel-devel-matched": ["5.14.0-570.12.10.el9_6", "5.14.0-570.12.1.el9_6"],
    "kernel-modules-extra": ["5.14.0-570.12.1.el9_6"],
    "kernel-64k-devel": ["5.14.0-570.12.1.el9_6"],
    "kernel-rt-devel": ["4.18.0-553.rt7.342.el8_10"],
    "kernel6.12-devel": ["1:6.12.20-23.97.amzn2023"],
    "kernel6.12-modules-extra": ["1:6.12.20-23.97.amzn2023"],
    "kernel-default-devel": ["6.4.0-150600.23.250.1", "6.4.0-150600.23.25.2"],
}


def needs(release, suse=False):
    return rpm_headers.needs(lambda name: OFFERS.get(name, []), release, [], suse)


@pytest.mark.parametrize(
    ("release", "names", "version"),
    [
        ("5.14.0-570.12.1.el9_6.x86_64", ["kernel-devel", "kernel-devel-matched"], "5.14.0-570.12.1.el9_6"),
        ("5.14.0-570.12.1.el9_6.aarch64+64k", ["kernel-64k-devel"], "5.14.0-570.12.1.el9_6"),
        ("4.18.0-553.rt7.342.el8_10.x86_64", ["kernel-rt-devel"], "4.18.0-553.rt7.342.el8_10"),
        ("6.1.140-154.222.amzn2023.aarch64", ["kernel-devel"], "1:6.1.140-154.222.amzn2023"),
        ("6.12.20-23.97.amzn2023.x86_64", ["kernel6.12-devel", "kernel6.12-modules-extra"], "1:6.12.20-23.97.amzn2023"),
        ("6.4.0-150600.23.25-default", ["kernel-default-devel"], "6.4.0-150600.23.25.2"),
    ],
)
def test_the_headers_are_those_of_that_very_kernel(release, names, version):
    assert needs(release, suse=release.endswith("default")) == [f"{name}={version}" for name in names]


def test_a_kernel_whose_headers_have_left_the_repository_is_refused():
    with pytest.raises(GpuError, match=r"No repository offers kernel-devel for 5\.14\.0-570\.el9\.x86_64"):
        needs("5.14.0-570.el9.x86_64")


@pytest.mark.parametrize(
    ("name", "release", "folder"),
    [
        ("rocky", "8", "rhel8"),
        ("almalinux", "10", "rhel10"),
        ("amzn", "2023", "amzn2023"),
        ("sles_sap", "15", "sles15"),
        ("sles", "16", "suse16"),
        ("ol", "9", "rhel9"),
    ],
)
def test_the_folders_for_arm64(monkeypatch, name, release, folder):
    platform = Platform(name, release, "aarch64")
    monkeypatch.setattr(platforms, "this_node", lambda: platform)
    monkeypatch.setattr(system, "os_release", lambda: {"ID": name, "ID_LIKE": "suse" if "sles" in name else "fedora"})
    monkeypatch.setattr(managers, "exists", lambda: True)
    assert (platform.driver_folder, toolkit_install._folder()) == (f"{folder}/sbsa", "stable/rpm/aarch64")


@pytest.mark.parametrize(
    ("release", "programs", "chosen", "exists"),
    [
        ({"ID": "ubuntu", "ID_LIKE": "debian"}, ["apt-get", "dnf"], "apt-get", True),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, ["apt-get", "dnf", "zypper"], "dnf", True),
        ({"ID": "sles_sap", "ID_LIKE": "suse"}, ["dnf", "zypper"], "zypper", True),
        ({"ID": "rhel"}, ["apt-get"], "dnf", False),
        ({"ID": "openEuler"}, ["dnf"], "dnf", True),
        ({"ID": "other"}, ["dnf", "zypper"], "zypper", True),
        ({"ID": "other"}, ["apt-get", "dnf"], "apt-get", True),
        ({"ID": "cos"}, [], "apt-get", False),
    ],
)
def test_the_family_chooses_the_package_manager_before_the_programs_do(monkeypatch, release, programs, chosen, exists):
    monkeypatch.setattr(system, "os_release", lambda: release)
    monkeypatch.setattr(commands, "which", lambda name: name if name in programs else None)
    assert (managers.backend().program, managers.exists()) == (chosen, exists)


def test_beside_dnf_5_the_older_dnf_is_used_or_asked_for(monkeypatch, tmp_path):
    monkeypatch.setattr(commands, "search_path", lambda: str(tmp_path))
    (tmp_path / "dnf5").touch(0o755)
    (tmp_path / "dnf").symlink_to("dnf5")
    with pytest.raises(GpuError, match="dnf install python3-dnf"):
        dnf.run("--version")
    (tmp_path / "dnf4").write_text("#!/bin/sh\necho 4.23.0\n")
    (tmp_path / "dnf4").chmod(0o755)
    assert dnf.run("--version").out == "4.23.0\n"


@pytest.mark.parametrize(("brought", "fits"), [("kernel-modules-extra", True), ("kernel-64k-core", False)])
def test_precompiled_modules_that_bring_a_kernel_do_not_fit(brought, fits):
    tool = SimpleNamespace(search=lambda *_: [], solve=lambda _job: Change([Package(brought, "6-1")], set()))
    assert rpm_manager.Manager(tool).can_install(["nvidia-open-kmod"]) == fits


def test_a_key_without_a_fingerprint_must_come_from_nvidia_and_fit_its_name(monkeypatch):
    key = keys.signing_key("driver")
    monkeypatch.setattr(Repository, "download_key", lambda *_: key.public.encode())

    def check(base, name):
        return rpm_sources.checked_key(dnf, Repository.of("driver", base, "rhel10", f"{name}.pub", None))

    assert check(NVIDIA_HOST, key.fingerprint[-8:]) == (key.fingerprint, key.public)
    with pytest.raises(GpuError, match="does not have the key CDF6BA43"):
        check(NVIDIA_HOST, "CDF6BA43")
    for base in (NVIDIA_HOST.replace("https", "http"), NVIDIA_HOST.replace("com/", "com.test")):
        with pytest.raises(GpuError, match="No fingerprint is known"):
            check(base, key.fingerprint[-8:])
