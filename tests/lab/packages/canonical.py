"""The server driver as Ubuntu's own archive has it: built by DKMS, or precompiled and signed for one kernel."""

import json

from ..archives import Package
from ..standin.guest.dkms import MODULES
from ..standin.guest.mok import VENDOR_KEY
from .driver import LDCONFIG, LIBDIR, LIBRARIES, Stack
from .handover import command

VERSIONS = ("580.142", "580.178.04")
ENDED = "570.211.01"
# Nothing can enable it, and it leaves persistence mode off.
PERSISTENCED = """\
[Unit]
StopWhenUnneeded=true

[Service]
Type=notify
ExecStart=/usr/bin/nvidia-persistenced --user nvidia-persistenced --no-persistence-mode --verbose
ExecStopPost=/usr/lib/lab/run publish
"""


def packages(release, suffix):
    for number, version in enumerate(VERSIONS):
        stack = CanonicalStack(version)
        yield from stack.packages()
        yield stack.precompiled(release, suffix, f"1.0-1+{number}")
    yield from stubs()


def stubs():
    """The packages of an ended branch keep their last version, are empty, and depend on those of the next."""
    metapackages = (
        f"nvidia-headless{kind}-{{}}-server{flavour}" for kind in ("", "-no-dkms") for flavour in ("", "-open")
    )
    for name in (*metapackages, "nvidia-utils-{}-server", "nvidia-fabricmanager-{}"):
        yield Package(name.format(570), f"{ENDED}-0ubuntu1", depends=[name.format(580)])


class CanonicalStack(Stack):
    revision = "0ubuntu1"

    def name(self, stem):
        return f"{stem}-{self.branch}-server"

    def packages(self):
        compute, common, daemons = map(self.name, ("libnvidia-compute", "nvidia-kernel-common", "nvidia-compute-utils"))
        files = {}
        for members in LIBRARIES.values():
            for stem, number in members.items():
                files.update(self.library_files(stem, number, LIBDIR))
        yield self.package(compute, files, LDCONFIG, slot="compute")
        yield self.package(self.name("nvidia-utils"), self.tools(), needs=[compute], slot="utils")
        yield self.firmware(common)
        files = {
            "/usr/bin/nvidia-persistenced": command("nvidia-persistenced"),
            "/usr/lib/systemd/system/nvidia-persistenced.service": PERSISTENCED,
        }
        yield self.package(daemons, files, {"postinst": "systemctl daemon-reload || true"}, needs=[compute])
        yield self.daemon("nvidia-fabricmanager", "nv-fabricmanager", self.version, suffix=f"-{self.branch}")
        for flavour, licence in (("-open", "Dual MIT/GPL"), ("", "NVIDIA")):
            module, bare, whole = (
                self.name(stem) + flavour for stem in ("nvidia-dkms", "nvidia-headless-no-dkms", "nvidia-headless")
            )
            yield self.kernel_module(module, licence, common)
            yield self.package(bare, needs=[compute, common, daemons])
            yield self.package(whole, needs=[bare, module])

    def precompiled(self, release, suffix, version):
        """It has the kernel's version, not the driver's."""
        fields = {"version": self.version, "license": "Dual MIT/GPL", "sig_key": VENDOR_KEY}
        files = {
            f"/usr/lib/modules/{release}/updates/dkms/{name}.ko": json.dumps({**fields, "depends": depends})
            for name, depends in MODULES.items()
        }
        return Package(
            f"{self.name('linux-modules-nvidia')}-open-{suffix}",
            version,
            files,
            dict.fromkeys(("postinst", "postrm"), f"depmod {release}"),
            depends=[f"linux-image-{suffix}", f"{self.name('nvidia-kernel-common')} (= {self.full})"],
        )
