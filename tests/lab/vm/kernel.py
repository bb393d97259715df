"""Debian's kernel for the virtual machine, with an initramfs and the stand-in modules that are built for it."""

import tempfile
import uuid
from pathlib import Path

from .. import archives, bootstrap, machine
from ..docker import docker

SUITE = "trixie"
PACKAGES = ("linux-image-cloud-amd64", "linux-headers-cloud-amd64", "make", "busybox-static")
SOURCES = machine.LAB / "vm/kernel"


def folder():
    """Return a folder with `vmlinuz`, `initramfs`, `release` and the modules. They are built if need be."""
    machine.install_missing()
    builder = bootstrap.small_image("vm-kernel", SUITE, PACKAGES)
    target = machine.cache_dir() / f"vm-kernel-{machine.digest(builder, SOURCES)}"
    with machine.lock("vm-kernel"):
        if not target.exists():
            machine.say("building the stand-in kernel modules (once)")
            with tempfile.TemporaryDirectory(dir=machine.cache_dir()) as scratch:
                _build(builder, scratch)
                Path(scratch, "out").rename(target)
    return target


def _build(builder, destination):
    container = f"gpunode-build-{uuid.uuid4().hex[:12]}"
    docker("create", f"--name={container}", "--network=none", builder, "sh", "/src/build")
    try:
        docker("cp", "-", f"{container}:/", input=archives.tar(archives.folder_tree(SOURCES, "/src")), text=False)
        docker("start", "--attach", container)
        built = docker("cp", f"{container}:/out", "-", text=False).stdout
        machine.run("tar", "--extract", "--directory", destination, input=built, text=False)
    finally:
        docker("rm", "--force", container)
