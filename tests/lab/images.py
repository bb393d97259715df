"""The fast part of a node image: the stand-ins and repositories, on top of a base image."""

import functools
import os
import uuid

from . import archives, bootstrap, cos, engines, keys, machine, repositories
from .archives import Program
from .docker import docker, has_image
from .packages import toolkit, vgpu
from .rpm import repositories as rpm_repositories
from .rpm import system as rpm_system

USER = "ops"
STANDIN = machine.LAB / "standin"


def node_image(platform):
    """The tag of a platform's image, built if need be. A new tag leaves running nodes on their old one."""
    machine.install_missing()
    base = _rpm_base(platform.suite) if platform.rpm else bootstrap.base_image(platform.suite, platform.engines)
    public_key = keys.ssh_key().with_suffix(".pub")
    signers = [keys.signing_key(name).fingerprint for name in ("distribution", "driver", "toolkit")]
    inputs = machine.digest(base, machine.LAB, public_key, signers, os.uname().release, toolkit.real_folder())
    tag = f"gpunode-lab:{platform.name}-{inputs}"
    with machine.lock(platform.name):
        if not has_image(tag):
            machine.say(f"building the stand-ins and repositories of {platform.name}")
            _build(tag, base, layer(platform, public_key.read_text(), os.uname().release))
    return tag


@functools.cache
def _rpm_base(suite):
    """One image with the RPM repositories of every platform."""
    base, tree = bootstrap.base_image(suite, rpm_system.PACKAGES), rpm_repositories.tree()
    tag = f"gpunode-lab-base:rpm-{machine.digest(base, sorted(tree.items()))}"
    with machine.lock("rpm"):
        if not has_image(tag):
            machine.say("building the RPM repositories")
            _build(tag, base, tree, [rpm_repositories.BUILD])
    return tag


def layer(platform, public_key, release):
    """The stand-in packages are named after the release of the kernel that the node runs."""
    tree = {
        **archives.folder_tree(STANDIN / "guest", "/usr/lib/lab/guest"),
        **{f"/usr/lib/lab/{file.name}": Program(file.read_bytes()) for file in (STANDIN / "scripts").iterdir()},
        **archives.folder_tree(bootstrap.fuse_library(), "/usr/lib/lab/fuse"),
        **repositories.tree(platform, release),
        **vgpu.downloads(),
        "/usr/lib/lab/authorized_keys": public_key,
    }
    if platform.ubuntu:
        tree.update(_ubuntu_release(*platform.ubuntu))
    if platform.engines:
        tree.update(engines.TREE)
    if platform.rpm:
        tree.update(rpm_system.tree(*platform.rpm))
    if platform.cos:
        tree.update(cos.tree(platform.cos))
    if platform.containerd_suite:
        for binary in bootstrap.containerd_binaries(platform.containerd_suite).iterdir():
            tree[f"/usr/bin/{binary.name}"] = Program(binary.read_bytes())
    return tree


def _ubuntu_release(version, codename):
    return {
        "/usr/lib/os-release": (
            f'PRETTY_NAME="Ubuntu {version} LTS"\nNAME="Ubuntu"\nVERSION_ID="{version}"\nVERSION="{version} LTS"\n'
            f"VERSION_CODENAME={codename}\nID=ubuntu\nID_LIKE=debian\nUBUNTU_CODENAME={codename}\n"
        ),
        "/etc/lsb-release": (
            f"DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE={version}\nDISTRIB_CODENAME={codename}\n"
            f'DISTRIB_DESCRIPTION="Ubuntu {version} LTS"\n'
        ),
    }


def _build(tag, base, tree, command=("/usr/lib/lab/setup", USER)):
    container = f"gpunode-build-{uuid.uuid4().hex[:12]}"
    docker("create", f"--name={container}", "--network=none", base, *command)
    try:
        docker("cp", "-", f"{container}:/", input=archives.tar(tree), text=False)
        docker("start", "--attach", container)
        docker("commit", container, tag)
    finally:
        docker("rm", "--force", container)
