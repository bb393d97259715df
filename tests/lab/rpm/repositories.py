"""The RPM repositories of all platforms, as the input of the script that builds and signs them."""

import re
import shlex
from pathlib import Path

from .. import keys
from ..archives import Program, script
from ..packages import driver, toolkit, vgpu
from ..packages.distribution import command
from ..repositories import DRIVER, TOOLKIT
from . import nvidia
from .spec import Rpm

HOME = "/srv/lab/rpm"
KEY = f"{HOME}/distribution.asc"
EPEL = f"{HOME}/epel"
MANAGER = f"{HOME}/NVIDIA-vGPU-rhel-9.6-{vgpu.VERSION}.x86_64.rpm"
PLATFORM_PYTHON = "/usr/libexec/platform-python"
WORK = "/var/tmp/lab-rpm"
BUILD = f"{WORK}/build"
PLUGINS = "/usr/lib/python3/dist-packages/dnf-plugins"
VERSIONLOCK = (f"{PLUGINS}/versionlock.py", "/etc/dnf/plugins/versionlock.conf", "/etc/dnf/plugins/versionlock.list")


def entry(name, more=""):
    return f"[{name}]\nname={name}\nbaseurl=file://{HOME}/{name}\nenabled=1\ngpgcheck=1\ngpgkey=file://{KEY}\n{more}"


def _adds(package, name):
    return Rpm(package, "1-1", {f"/etc/yum.repos.d/{name}.repo": entry(name)})


def _headers(name, release, suffix=""):
    """A node runs this machine's kernel. Beside its headers are those of a later one, which would not do."""
    first, *rest = re.findall(r"[A-Za-z0-9]+", release)
    files = {f"/usr/lib/modules/{nvidia.RELEASE}/build/Makefile": "# Stand-in kernel headers.\n"}
    scripts = {"post": "if command -v dkms >/dev/null; then dkms autoinstall || true; fi"}
    many = ("installonlypkg(kernel)", "multiversion(kernel)")
    yield Rpm(name, f"{first}-{'.'.join(rest)}{suffix}", files, scripts, requires=("gcc", "make"), provides=many)
    yield Rpm(name, "99.0-1", provides=many)


def _python(name):
    """For a node whose own Python a test has moved off the PATH."""
    return Rpm(name, "3.11.9-1", {"/usr/bin/python3.11": script(f'exec {PLATFORM_PYTHON} "$@"')})


def _distributions(epel):
    dkms = Rpm("dkms", "3.1.0-1", {"/usr/sbin/dkms": command("dkms")}, requires=("gcc",), vendor="Fedora Project")
    tools = [Rpm("gcc", "11.0-1"), Rpm("gcc-c++", "11.0-1", requires=("gcc",)), Rpm("make", "4.3-1")]
    tools.append(Rpm("pciutils", "3.7.0-5", {"/usr/bin/lspci": script("exit 0")}))
    with_dnf = [*tools, Rpm("python3-dnf-plugin-versionlock", "4.3.0-1", real=VERSIONLOCK)]
    amazon = "kernel" + ".".join(nvidia.RELEASE.split(".")[:2])
    headers = list(_headers(f"{amazon}-devel", nvidia.RELEASE))
    version = driver.VERSIONS[1]
    stack = list(nvidia.enterprise_linux(version))
    user_space = [each for each in stack if "dkms" not in each.name]
    number = nvidia.RELEASE.rpartition("-")[0]
    return {
        "el": [
            *with_dnf,
            *_headers("kernel-devel", nvidia.RELEASE),
            Rpm("elfutils-libelf-devel", "0.190-1"),
            _python("python3.11"),
        ],
        "extras": [epel, _adds("almalinux-release-nvidia-driver", "almalinux-nvidia")],
        "epel": [dkms, epel],
        "oracle": [
            _adds("oracle-epel-release-el9", "epel"),
            Rpm("gcc-toolset-14-gcc", "14.2.1-1", {"/opt/rh/gcc-toolset-14/root/usr/bin/gcc": script("exit 0")}),
            Rpm("gcc-toolset-14-gcc-c++", "14.2.1-1", requires=("gcc-toolset-14-gcc",)),
        ],
        "almalinux-nvidia": [*user_space, nvidia.signed_module("nvidia-open-kmod", version)],
        "rhel-extensions": [*user_space, nvidia.signed_module(f"kmod-nvidia-open-{version}-6.12.0-55", version)],
        "amazon": [
            *with_dnf,
            *headers,
            Rpm(f"{amazon}-modules-extra", headers[0].evr),
            dkms,
            _adds("nvidia-release", "amazon-nvidia"),
        ],
        "amazon-nvidia": stack,
        "sles": [
            *tools,
            *_headers(f"kernel-{nvidia.KERNEL_FLAVOUR}-devel", number, ".1"),
            *map(nvidia.suse_signed_module, driver.VERSIONS[:2]),
            _python("python311"),
        ],
        "packagehub": [dkms],
    }


def tree():
    """As upstream, the toolkit's packages are not signed; only its index is."""
    enterprise = [each for version in driver.VERSIONS for each in nvidia.enterprise_linux(version)]
    suse = [each for version in driver.VERSIONS for each in nvidia.suse(version)]
    standalone = list(nvidia.standalone_daemons())
    suse16 = [each for version in driver.versions_from(595) for each in nvidia.suse(version)]
    container = [each for version in toolkit.VERSIONS for each in nvidia.container_toolkit(version)]
    epel = _adds("epel-release", "epel")
    repositories = [
        *((f"{HOME}/{name}", "distribution", True, packages) for name, packages in _distributions(epel).items()),
        (f"{DRIVER}/rhel8/x86_64", "driver", True, enterprise + standalone),
        (f"{DRIVER}/rhel10/x86_64", "driver", True, enterprise + standalone),
        (f"{DRIVER}/sles15/x86_64", "driver", True, suse + standalone),
        (f"{DRIVER}/suse16/x86_64", "driver", True, suse16 + standalone),
        (f"{TOOLKIT}/stable/rpm/x86_64", "toolkit", False, container),
    ]
    driver_key = keys.signing_key("driver").public
    files = {
        **dict.fromkeys((KEY, f"{EPEL}/RPM-GPG-KEY-EPEL-10"), keys.signing_key("distribution").public),
        **{f"{DRIVER}/{system}/x86_64/D42D0685.pub": driver_key for system in ("rhel8", "sles15")},
        f"{DRIVER}/rhel10/x86_64/CDF6BA43.pub": driver_key,
        f"{DRIVER}/suse16/x86_64/3A8B5622.pub": driver_key,
        f"{DRIVER}/rhel8/x86_64/modules.yaml": nvidia.streams(enterprise),
        f"{TOOLKIT}/gpgkey": keys.signing_key("toolkit").public,
        f"{WORK}/publish": Program(Path(__file__).with_name("publish").read_bytes()),
    }
    lines = ["set -e", f"{WORK}/publish --build {WORK}"]
    for folder, signer, signed, packages in repositories:
        key = keys.signing_key(signer)
        files[f"{WORK}/keys/{signer}"] = key.secret
        for package in packages:
            files.update(package.tree(f"{WORK}/sources"))
        names = [package.file_name for package in packages]
        lines.append(shlex.join([f"{WORK}/publish", WORK, folder, key.fingerprint, str(signed), *names]))
    # All that Debian installed, as far as rpm needs to know of it.
    system = Rpm("system", "1-1", provides=("/bin/sh",))
    for loose in (system, nvidia.vgpu_manager()):
        files.update(loose.tree(f"{WORK}/sources"))
        lines.append(f"cp {WORK}/RPMS/x86_64/{loose.file_name} {HOME}")
    lines += [f"ln -s rhel8 {DRIVER}/{system}" for system in ("rhel9", "amzn2023")]
    lines += [f"ln -s {epel.file_name} {EPEL}/epel-release-latest-10.noarch.rpm", f"rm -r {WORK}"]
    return {**files, BUILD: script(*lines)}
