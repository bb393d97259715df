"""List the systems that packages can be installed on, and where NVIDIA's repositories have them."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ..._core import system
from ..._core.errors import Refused
from .recipes import RECIPES, Recipe

CUDA_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
# Debian 13's apt rejects the older key, whose self-signature uses SHA-1.
DEBIAN_13_KEY = ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
UBUNTU_26_KEY = ("60DF8A40.pub", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
RPM_KEY = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
# With no fingerprint, a key is taken only from NVIDIA's own host.
EL_10_KEY = ("CDF6BA43.pub", None)
SUSE_16_KEY = ("3A8B5622.pub", None)
NVIDIA_HOST = "https://developer.download.nvidia.com/"
EPEL_URL = "https://dl.fedoraproject.org/pub/epel"
EPEL_KEYS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}
TOOLKIT_KEY = ("gpgkey", "C95B321B61E88C1809C4F759DDCAE044F796ECB0")
SYSTEMS: dict[tuple[str, str], tuple[str, str | None]] = {
    ("debian", "12"): CUDA_KEY,
    ("debian", "13"): DEBIAN_13_KEY,
    ("ubuntu", "22.04"): CUDA_KEY,
    ("ubuntu", "24.04"): CUDA_KEY,
    ("ubuntu", "26.04"): UBUNTU_26_KEY,
    ("rhel", "8"): RPM_KEY,
    ("rhel", "9"): RPM_KEY,
    ("rhel", "10"): EL_10_KEY,
    ("amzn", "2023"): RPM_KEY,
    ("sles", "15"): RPM_KEY,
    ("sles", "16"): SUSE_16_KEY,
}
# The folders that are not named after their family and release.
FOLDERS = {"sles16": "suse16"}
FAMILIES = {"rocky": "rhel", "almalinux": "rhel", "ol": "rhel", "sles_sap": "sles", "sle_hpc": "sles"}
# The folder of each machine type in the driver's repository, and in the toolkit's for Debian packages.
MACHINES = {"x86_64": ("x86_64", "amd64"), "aarch64": ("sbsa", "arm64")}


@dataclass(frozen=True)
class Platform:
    name: str
    release: str
    """It lacks the minor number, except on Ubuntu."""
    machine: str

    def __str__(self) -> str:
        return f"{self.name} {self.release}"

    @property
    def family(self) -> str:
        return FAMILIES.get(self.name, self.name)

    @property
    def driver_folder(self) -> str:
        folder = self.family + self.release.replace(".", "")
        return f"{FOLDERS.get(folder, folder)}/{MACHINES[self.machine][0]}"

    @property
    def driver_key(self) -> tuple[str, str | None]:
        return SYSTEMS[self.family, self.release]

    def toolkit_folder(self, suffix: str) -> str:
        """Return the toolkit's repository for package files of this kind. Every system that takes them shares it."""
        return f"stable/{suffix}/{MACHINES[self.machine][1] if suffix == 'deb' else self.machine}"

    def recipes(self, origin: str) -> tuple[Recipe, ...]:
        systems = (self.name + self.release, self.name, self.family + self.release, self.family)
        return next((RECIPES[each, origin] for each in systems if (each, origin) in RECIPES), ())


def this_node() -> Platform:
    """Return the node's system, whether it is supported or not."""
    found = system.os_release()
    name, release = found.get("ID", "unknown").lower(), found.get("VERSION_ID", "")
    return Platform(name, release if name == "ubuntu" else release.partition(".")[0], os.uname().machine)


def detect() -> Platform:
    """Return the node's system, if a driver can be installed on it."""
    found = this_node()
    if (found.family, found.release) not in SYSTEMS or found.machine not in MACHINES:
        supported = ", ".join(f"{name} {version}" for name, version in SYSTEMS)
        raise Refused(
            f"This node runs {found} on {found.machine}, which is not supported: the driver can be installed on "
            f"{supported}, where rhel includes Rocky, Alma and Oracle Linux. Install it by other means and run "
            "again, and it will be adopted."
        )
    return found
