"""Nodes whose only apt source has Debian's real driver, kernel and build tools. See docs/contributing/lab.md."""

import hashlib
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from lab import bootstrap, keys, machine, platforms
from lab.docker import docker
from lab.node import Node

MOUNT = "/srv/debian"
COMPONENTS = "main,contrib,non-free,non-free-firmware"
# The smallest kernel, unless this machine might run that very one: the role would then try to load the module.
FLAVOUR = "amd64" if os.uname().release.endswith("-cloud-amd64") else "cloud-amd64"
# With it, the tools that take the place of the stand-ins.
KERNEL = (f"linux-image-{FLAVOUR}", "kmod", "initramfs-tools")
DRIVER = (
    f"linux-headers-{FLAVOUR}",
    "libcuda1",
    "libcudadebugger1",
    "libnvcuvid1",
    "libnvidia-encode1",
    "libnvidia-nvvm4",
    "libnvidia-opticalflow1",
    "nvidia-cuda-mps",
    "nvidia-driver-bin",
    "nvidia-opencl-icd",
    "nvidia-persistenced",
    "nvidia-smi",
)
MODULES = {"debian12": "nvidia-kernel-dkms", "debian13": "nvidia-open-kernel-dkms"}

# Runs inside mmdebstrap, which knows the mirrors. With the node's dpkg status, apt fetches only what the node lacks.
DOWNLOAD = """
set -e
export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG
cp {folder}/status "$1/var/lib/dpkg/status"
apt-get --quiet --error-on=any update
apt-get --quiet --yes --download-only --no-install-recommends -oAPT::Sandbox::User=root install {packages}
for file in "$1"/var/cache/apt/archives/*.deb; do
    name=$(dpkg-deb --show --showformat='${{Package}}=${{Version}}' "$file")
    apt-cache show "$name" | sed '/^$/q' >> {folder}/Packages
    mv "$file" {folder}/"${{name%%=*}}.deb"
done
"""
SWITCH = f"""
set -e
export DEBIAN_FRONTEND=noninteractive
dpkg --purge linux-image-amd64 $(dpkg-query -Wf '${{Package}} ' 'linux-image-[0-9]*') grub2-common initramfs-tools kmod
rm -rf /boot/* /usr/lib/modules/*
# The initramfs is built three times, and is quicker without modules.
mkdir -p /etc/initramfs-tools/conf.d
echo MODULES=list > /etc/initramfs-tools/conf.d/lab
sed -i 's|file://.* |file://{MOUNT} |' /etc/apt/sources.list
apt-get --quiet --error-on=any update
apt-get --quiet --yes --no-install-recommends install {" ".join(KERNEL)}
"""


def repository(platform):
    """A folder with a signed flat repository, downloaded if need be."""
    packages = (*KERNEL, *DRIVER, MODULES[platform])
    return fetched(platform, packages, "the driver, a kernel and a compiler", "220 MB")


def fetched(platform, packages, subject, size, without=()):
    """The same for any packages, on a node from which those in `without` are removed."""
    machine.install_missing()
    suite = platforms.find(platform).suite
    base, key = bootstrap.base_image(suite), keys.signing_key("distribution")
    folder = machine.cache_dir() / f"real-{suite}-{machine.digest(base, packages, key.fingerprint, *without)}"
    with machine.lock(f"real-{suite}"):
        if not folder.exists():
            machine.say(f"fetching {subject} from Debian {suite} (once; {size})")
            with tempfile.TemporaryDirectory(dir=machine.cache_dir()) as scratch:
                partial = Path(scratch, "repository")
                partial.mkdir()
                _download(suite, base, packages, partial, without)
                _sign(partial, key)
                partial.chmod(0o755)
                partial.rename(folder)
    return folder


def create(name, platform, hardware):
    """A node with a real kernel that is installed, but does not run."""
    node = Node.create(name, platform, hardware, options=[f"--volume={repository(platform)}:{MOUNT}:ro"])
    node.run(SWITCH)
    return node


def _download(suite, base, packages, folder, without):
    stanzas = docker("run", "--rm", "--network=none", base, "cat", "/var/lib/dpkg/status").stdout.split("\n\n")
    gone = tuple(f"Package: {name}\n" for name in without)
    (folder / "status").write_text("\n\n".join(each for each in stanzas if not each.startswith(gone)))
    (folder / "Packages").touch()
    hook = DOWNLOAD.format(folder=shlex.quote(str(folder)), packages=" ".join(packages))
    options = [f"--components={COMPONENTS}", f"--keyring={bootstrap._keyring(suite)}", f"--setup-hook={hook}"]
    root = [*machine.as_root("download Debian's packages"), "unshare", "--mount"]
    command = ["mmdebstrap", "--mode=root", "--variant=extract", "--skip=update", *options, *bootstrap.OPTIONS]
    machine.run(*root, *command, suite, "/dev/null")
    (folder / "status").unlink()


def _sign(folder, key):
    stanzas = (folder / "Packages").read_text()
    index = re.sub(r"^Filename: .*/([^/_]+)_.*", r"Filename: ./\1.deb", stanzas, flags=re.MULTILINE).encode()
    release = (
        "Origin: Debian\nLabel: Debian\nArchitectures: amd64\nDate: Mon, 01 Jan 2024 00:00:00 UTC\n"
        f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )
    (folder / "Packages").write_bytes(index)
    (folder / "InRelease").write_text(key.sign(release)[0])
    for name in ("Packages", "InRelease"):
        (folder / name).chmod(0o644)


if __name__ == "__main__":
    create(*sys.argv[1:])
