"""What turns a Debian node into one of the RPM platforms."""

from pathlib import Path

from ..archives import Program, script
from . import repositories

PACKAGES = ("rpm", "dnf", "dnf-plugins-core", "zypper", "createrepo-c", "gnupg")
LIKE = {"rhel": "fedora", "ol": "fedora", "amzn": "fedora", "sles": "suse"}
SOURCES = {"rhel": ("el",), "ol": ("el", "oracle"), "amzn": ("amazon",), "sles": ("sles",)}
PACKAGE_HUB = "/etc/zypp/repos.d/packagehub.repo"


def tree(name, version):
    major = version.partition(".")[0]
    folder = "/etc/zypp/repos.d" if name == "sles" else "/etc/yum.repos.d"
    files = {
        "/usr/lib/os-release": (
            f'NAME="{name}"\nID="{name}"\nID_LIKE="{LIKE.get(name, "rhel centos fedora")}"\nVERSION_ID="{version}"\n'
            f'PRETTY_NAME="{name} {version}"\nPLATFORM_ID="platform:{"al" if name == "amzn" else "el"}{major}"\n'
        ),
        "/etc/dnf/vars/releasever": f"{major}\n",
        "/etc/dnf/dnf.conf": "[main]\ngpgcheck=1\ninstallonly_limit=3\nclean_requirements_on_remove=True\nbest=True\n",
        "/etc/rpm/macros": "%_dbpath /usr/lib/sysimage/rpm\n",
        "/etc/ld.so.conf.d/lib64.conf": "/usr/lib64\n",
        "/usr/bin/dracut": script("exec /usr/lib/lab/run update-initramfs -u"),
        "/usr/lib/lab/setup-rpm": Program(Path(__file__).with_name("setup").read_bytes()),
        **{f"{folder}/{each}.repo": repositories.entry(each) for each in SOURCES.get(name, ("el", "extras"))},
    }
    if name == "sles":
        files["/etc/zypp/zypp.conf"] = "[main]\nmultiversion = provides:multiversion(kernel)\n"
        files["/usr/lib/lab/packagehub.repo"] = repositories.entry("packagehub")
        files["/usr/bin/SUSEConnect"] = script(
            'case "$*" in',
            f'"--product PackageHub/{version}/x86_64") cp /usr/lib/lab/packagehub.repo {PACKAGE_HUB} ;;',
            f'"--de-register --product PackageHub/{version}/x86_64") rm {PACKAGE_HUB} ;;',
            '*) echo "SUSEConnect: no such product" >&2; exit 67 ;;',
            "esac",
        )
    return files
