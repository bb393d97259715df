"""A manager in rpm form, with the real rpm and dnf, in a simulation that claims to be RHEL."""

import shlex
import subprocess
import sys

import pytest
from harness import COLLECTIONS
from harness.simulation import Simulation
from lab import machine

SPEC = """\
Name: {name}
Version: {version}
Release: {release}
Summary: A stand-in
License: none
AutoReqProv: no
{more}
%description
A stand-in.
%install
mkdir -p %{{buildroot}}/usr/bin
head -c 1000000 /dev/urandom > %{{buildroot}}/usr/bin/{program}
%files
/usr/bin/{program}
"""
CORE = "ansible_collections.gpunode.provision.plugins.module_utils._node"
IMPORTS = (
    f"from {CORE}.driver import installed as present, removal; "
    f"from {CORE}.driver.file import installer, payload, source; from {CORE}.packages import managers"
)


@pytest.fixture(scope="module", autouse=True)
def tools():
    machine.install_missing(("rpm", "dnf"))


def build(folder, name, version, release, program, more=""):
    (folder / "spec").write_text(SPEC.format(name=name, version=version, release=release, program=program, more=more))
    places = [f"--define=_topdir {folder}", f"--define=_dbpath {folder}/db"]
    subprocess.run(["rpmbuild", "--quiet", "-bb", *places, folder / "spec"], check=True)
    return str(next(folder.glob(f"RPMS/*/{name}-{version}-*.rpm")))


def test_headers_that_no_repository_offers_are_refused_without_a_trace():
    with Simulation("ubuntu-t4") as node:
        node.write("/etc/os-release", 'ID="rocky"\nID_LIKE="rhel"\nVERSION_ID="9.4"\n')
        code = shlex.quote(f"{IMPORTS}\ninstaller.preflight_build()")
        traces = "find /var/cache /var/log -path '*dnf*' -type f"
        before = node.run(traces).stdout
        done = node.run(f"PYTHONPATH={COLLECTIONS} {sys.executable} -c {code}", check=False)
        assert "No repository offers kernel-devel" in done.stderr
        assert node.run(traces).stdout == before


def test_it_is_recognised_installed_and_removed_unless_needed(tmp_path):
    manager = build(tmp_path, "NVIDIA-vGPU-rhel", "9.4", "580.95.02", "nvidia-vgpu-mgr")
    monitor = build(tmp_path, "monitor", "1", "1", "lab-monitor", "Requires: NVIDIA-vGPU-rhel")
    with Simulation("ubuntu-t4") as node:

        def call(code):
            program = shlex.quote(f"{IMPORTS}\n{code}")
            done = node.run(f"PYTHONPATH={COLLECTIONS} {sys.executable} -c {program}", check=False)
            return done.stdout + done.stderr

        identify = f"print(payload.identify(source.read({manager!r}), present.MANAGER))"
        node.write("/etc/os-release", 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="8.10"\n')
        assert "it is for RHEL 9.4, and this node runs rocky 8.10" in call(identify)
        node.write("/etc/os-release", 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"\n')
        assert "version='580.95.02', machine='x86_64', package='NVIDIA-vGPU-rhel'" in call(identify)

        install = (
            f"m = managers.native(); m.install([{manager!r}, {monitor!r}]); m.install([{manager!r}], replace=True)"
        )
        assert call(f"{install}; print(present.packages('580.95.02'))") == "['NVIDIA-vGPU-rhel']\n"
        remove = "removal.plan_uninstall(present.Driver(present.MANAGER, '580.95.02')).apply()"
        assert "not the driver's: monitor" in call(remove)
        node.run("test -e /usr/bin/nvidia-vgpu-mgr && rpm -e monitor")
        assert call(remove) == ""
        node.run("test ! -e /usr/bin/nvidia-vgpu-mgr")
