"""The vGPU manager as NVIDIA's portal offers it: a Debian package and a runfile, made from one tree.

Beside them are the runfiles of the data center driver.
"""

import json

from ..archives import Package, Program
from ..libraries import nvidia_smi
from .driver import LIBDIR, LIBRARIES, Stack
from .handover import command
from .runfile import runfile

VERSION = "580.95.02"
FOLDER = "/srv/lab/vgpu"
PACKAGE = f"nvidia-vgpu-ubuntu-{VERSION.partition('.')[0]}"
DEB = f"{FOLDER}/{PACKAGE}_{VERSION}_amd64.deb"
RUNFILE = f"{FOLDER}/NVIDIA-Linux-x86_64-{VERSION}-vgpu-kvm.run"
NEXT_VERSION = "580.105.06"
NEXT_DEB, NEXT_RUNFILE = (path.replace(VERSION, NEXT_VERSION) for path in (DEB, RUNFILE))
DATA_CENTER_RUNFILES = {
    version: f"/srv/lab/runfiles/NVIDIA-Linux-x86_64-{version}.run" for version in ("580.142", "580.178.04")
}
UNITS = ("nvidia-vgpud.service", "nvidia-vgpu-mgr.service")
MODULES = {"nvidia": {"depends": [], "vgpu_host": True}, "nvidia-vgpu-vfio": {"depends": ["nvidia"]}}
UNIT = """\
[Unit]
Description=Stand-in for {name}
StartLimitIntervalSec=0
{order}
[Service]
Type={kind}
ExecStart=/usr/bin/{name}
ExecStopPost=/usr/lib/lab/run publish

[Install]
WantedBy=multi-user.target
"""


def source_tree(version, modules=None):
    """What DKMS builds from: the data center driver's modules, or the given ones."""
    source = f"/usr/src/nvidia-{version}"
    return {
        f"{source}/dkms.conf": f'PACKAGE_NAME="nvidia"\nPACKAGE_VERSION="{version}"\nAUTOINSTALL="yes"\n',
        f"{source}/LICENSE": "Dual MIT/GPL\n",
        **({f"{source}/modules.json": json.dumps(modules)} if modules else {}),
    }


def manager_tree(version=VERSION, libdir=LIBDIR):
    units = (("nvidia-vgpud", "oneshot", ""), ("nvidia-vgpu-mgr", "notify", "After=nvidia-vgpud.service\n"))
    return {
        **source_tree(version, MODULES),
        **Stack(version).library_files("libnvidia-ml", 1, libdir),
        "/usr/bin/nvidia-smi": Program(nvidia_smi()),
        "/usr/lib/nvidia/sriov-manage": command("sriov-manage"),
        **{f"/usr/bin/{name}": command(name) for name, _kind, _order in units},
        **{
            f"/usr/lib/systemd/system/{name}.service": UNIT.format(name=name, kind=kind, order=order)
            for name, kind, order in units
        },
        # On a real host udev makes this folder at boot.
        "/usr/lib/tmpfiles.d/lab-dev-char.conf": "d /dev/char 0755 root root\n",
    }


def manager_scripts(version=VERSION):
    """What a package runs after its installation, and before its removal. The units are enabled, and not started."""
    units = " ".join(UNITS)
    after = f"ldconfig\ndkms install nvidia/{version} || true\nsystemctl --quiet enable {units} || true"
    return after, f"systemctl --quiet disable --now {units} || true\ndkms remove nvidia/{version} --all"


def manager_package(version=VERSION):
    after, before = manager_scripts(version)
    scripts = {"postinst": after, "prerm": before, "postrm": "ldconfig"}
    name = f"nvidia-vgpu-ubuntu-{version.partition('.')[0]}"
    return Package(name, version, manager_tree(version), scripts, depends=["dkms"])


def data_center_tree(version):
    """Like the real one it has no unit for nvidia-persistenced, which puts itself in the background."""
    stack = Stack(version)
    daemon = command("nvidia-persistenced --lab-fork")
    tree = {**source_tree(version), **stack.tools(), "/usr/bin/nvidia-persistenced": daemon}
    for members in LIBRARIES.values():
        for stem, number in members.items():
            tree.update(stack.library_files(stem, number, LIBDIR))
    return tree


def downloads():
    found = {path: runfile(version, data_center_tree(version)) for version, path in DATA_CENTER_RUNFILES.items()}
    for version, deb, run in ((VERSION, DEB, RUNFILE), (NEXT_VERSION, NEXT_DEB, NEXT_RUNFILE)):
        found.update({deb: manager_package(version).content, run: runfile(version, manager_tree(version), UNITS)})
    return found
