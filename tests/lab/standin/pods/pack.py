"""Runs in a Debian system and writes one image layer to stdout: some of its files, and the libraries they need."""

import glob
import os
import re
import shutil
import subprocess
import sys
import tarfile

COMMANDS = """
    [ basename bash cat chmod chroot cp cut date dirname echo env false find grep head id ldconfig ln ls mkdir mknod
    mktemp mount mv nsenter printf python3 readlink rm sed sh sha256sum sleep sort stat tail tar tee test timeout
    touch tr true umount uname unshare wc
"""
SITE = "/usr/lib/python3/dist-packages"
LAYERS = {
    "python": [
        *("/bin", "/sbin", "/lib", "/lib64"),
        *map(shutil.which, COMMANDS.split()),
        *("/etc/passwd", "/etc/group", "/etc/os-release", "/etc/ld.so.*", "/etc/ld.so.conf.d/*"),
        *("/tmp", "/root", "/run", "/var/run", "/usr/local/bin", "/usr/lib/python3.*/**"),
    ],
    "grpc": [f"{SITE}/{name}/**" for name in ("grpc", "yaml")] + [f"{SITE}/six.py"],
}


def trail(path):
    """A path, and every folder and link on the way to what it names."""
    if path == "/":
        return set()
    parent = os.path.dirname(path)
    real = os.path.join(os.path.realpath(parent), os.path.basename(path))
    found = {real} | trail(parent)
    if os.path.islink(real):
        found |= trail(os.path.normpath(os.path.join(os.path.dirname(real), os.readlink(real))))
    return found


def members(layer):
    paths = [path.rstrip("/") for pattern in LAYERS[layer] for path in glob.glob(pattern, recursive=True)]
    binaries = [path for path in paths if path.endswith(".so") or (os.path.isfile(path) and "bin/" in path)]
    needed = re.findall(
        r"(/\S+) \(0x", subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    )
    return set().union(*map(trail, {*paths, *needed}))


def main(layer):
    below = members("python") if layer != "python" else set()
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path in sorted(members(layer)):
            if path not in below:
                archive.add(path, recursive=False)


if __name__ == "__main__":
    main(sys.argv[1])
